"""A peer that never lets up leaves turns for the other connections and the timers."""

import asyncio
import socket
import threading
from contextlib import suppress

import pytest
from support.protocols import CHUNK, Echo, Recorder, connect
from support.sockets import tcp_pair, unix_pair
from support.waiting import turns, until


async def others_are_served():
    client, _ = await connect(Recorder(), Echo())
    for count in range(1, 6):
        client.transport.write(b"x")
        await asyncio.sleep(0.001)
        await until(lambda count=count: len(client.data) == count)


async def test_stream_whose_every_read_brings_more(connect, recorder):
    def refill(protocol):
        protocol.data.clear()
        if peer.transport.get_write_buffer_size() < len(CHUNK):
            peer.transport.write(CHUNK * 4)

    flooded, peer = await connect(recorder(data=refill), Recorder())
    refill(flooded)
    await others_are_served()
    assert flooded.events.count("data") > 5
    peer.transport.abort()
    flooded.transport.abort()


@pytest.mark.parametrize("secure", [False, True], ids=["tcp", "tls"])
async def test_flood_from_a_thread(secure, tls):
    near, far = tcp_pair()

    def flood():
        far.setblocking(True)
        sock = tls.client.wrap_socket(far, server_hostname="localhost") if secure else far
        with sock, suppress(OSError):
            while True:
                sock.sendall(CHUNK)

    thread = threading.Thread(target=flood)
    thread.start()
    flooded = Recorder(data=lambda protocol: protocol.data.clear())
    await asyncio.get_running_loop().connect_accepted_socket(
        lambda: flooded, near, ssl=tls.server if secure else None
    )
    await until(lambda: "data" in flooded.events)
    await others_are_served()
    flooded.transport.abort()
    await asyncio.to_thread(thread.join)


async def test_datagram_whose_every_read_brings_another():
    near, far = unix_pair(socket.SOCK_DGRAM)
    received = []

    class Refill(asyncio.DatagramProtocol):
        def datagram_received(self, data, address):
            received.append(far.send(data))

    transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(Refill, sock=near)
    far.send(b"again")
    await others_are_served()
    transport.close()
    assert len(received) > 5


async def test_listener_whose_every_connection_brings_another(short_dir):
    path, accepted = f"{short_dir}/s", []

    def knock():
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(path)

    def accept_and_knock():
        if knocking:
            accepted.append(knock())
        return asyncio.Protocol()

    knocking = True
    await asyncio.get_running_loop().create_unix_server(accept_and_knock, path)
    knock()
    await others_are_served()
    knocking = False
    await turns()
    assert len(accepted) > 1
