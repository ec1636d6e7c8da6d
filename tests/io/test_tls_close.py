"""The end of a TLS connection."""

import asyncio
import gc
import os
import select
import socket
import ssl
import weakref
from unittest import mock

import pytest
from support.protocols import Recorder, assert_same, connect, noise
from support.sockets import tcp_pair
from support.tls_peer import serve_hand_driven_client
from support.waiting import turns

pytestmark = [
    pytest.mark.usefixtures("kind"),
    pytest.mark.parametrize("kind", ["tls", "tls overridden"], indirect=True),
]


async def test_close_says_goodbye_and_waits_for_the_answer(tls):
    client = await serve_hand_driven_client(served := Recorder(), tls)
    served.transport.write(b"last words")
    served.transport.close()
    assert await client.complete(client.tls.read) == b"last words"
    assert await client.complete(client.tls.read) == b""
    await turns()
    assert not served.lost.done()
    await client.complete(client.tls.unwrap)
    client.sock.send(client.records())
    assert await served.ending() is None


@pytest.mark.stock_bug("data that crosses its goodbye makes it drop what is still queued")
async def test_close_delivers_everything_to_a_peer_that_is_still_talking(tls):
    client = await serve_hand_driven_client(served := Recorder(), tls)
    served.transport.write(sent := noise(2_000_000))
    served.transport.close()
    client.sock.send(client.records(b"crosses the goodbye"))
    received = bytearray()
    while piece := await client.complete(lambda: client.tls.read(1 << 16)):
        received += piece
    assert_same(received, sent)


async def test_abort_says_no_goodbye(tls):
    tls.client.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF  # some releases set it by default
    client = await serve_hand_driven_client(served := Recorder(), tls)
    served.transport.abort()
    with pytest.raises(ssl.SSLError, match="EOF"):
        await client.complete(client.tls.read)


async def test_unanswered_goodbye_times_out(tls):
    _client = await serve_hand_driven_client(served := Recorder(), tls, ssl_shutdown_timeout=0.01)
    served.transport.close()
    error = await served.ending()
    assert (type(error), str(error)) == (TimeoutError, "SSL shutdown timed out")


async def test_keeping_the_connection_open_at_the_end_of_file_has_no_effect(tls, caplog):
    ours, peer = await connect(Recorder(eof=lambda _: True), Recorder(), "tls", tls)
    peer.transport.close()
    assert await asyncio.gather(ours.ending(), peer.ending()) == [None, None]
    assert caplog.messages == ["returning true from eof_received() has no effect when using ssl"]


async def test_both_ends_close_at_once(tls):
    ours, peer = await connect(Recorder(), Recorder(), "tls", tls)
    ours.transport.close()
    peer.transport.close()
    assert await asyncio.gather(ours.ending(), peer.ending()) == [None, None]


async def tls_streams(tls, **client_options):
    near, far = tcp_pair()
    loop = asyncio.get_running_loop()
    served = loop.create_future()
    protocol = asyncio.StreamReaderProtocol(
        asyncio.StreamReader(), lambda *streams: served.set_result(streams)
    )
    client, _ = await asyncio.gather(
        asyncio.open_connection(
            sock=near, ssl=tls.client, server_hostname="localhost", **client_options
        ),
        loop.connect_accepted_socket(lambda: protocol, far, ssl=tls.server),
    )
    return client, await served


async def test_close_delivers_everything_written_before_it(tls):
    (reader, writer), (_, server_writer) = await tls_streams(tls)
    payload = bytes(range(256)) * 8000
    server_writer.write(payload)
    server_writer.close()
    await asyncio.sleep(0.02)
    intact = await reader.read() == payload
    assert intact
    writer.close()
    await asyncio.gather(writer.wait_closed(), server_writer.wait_closed())


async def test_shutdown_timeout_frees_a_connection_with_a_silent_peer(tls):
    (_, writer), (_, server_writer) = await tls_streams(tls, ssl_shutdown_timeout=0.01)
    server_writer.transport.pause_reading()
    writer.close()
    closing = asyncio.ensure_future(writer.wait_closed())
    await asyncio.wait([closing], timeout=2)
    assert closing.done()
    assert closing.exception() is None or isinstance(closing.exception(), TimeoutError)
    server_writer.transport.abort()


async def test_closed_connections_release_their_tls_state(tls):
    async def one_connection():
        (_, writer), (_, server_writer) = await tls_streams(tls)
        ends = (writer, server_writer)
        refs = [weakref.ref(end.get_extra_info("ssl_object")) for end in ends]
        for end in ends:
            end.close()
        await asyncio.gather(*(end.wait_closed() for end in ends))
        return refs

    refs = [ref for _ in range(5) for ref in await one_connection()]
    await asyncio.sleep(0.02)
    gc.collect()
    assert [ref() for ref in refs] == [None] * 10


async def test_close_in_mid_download_ends_at_the_next_record(tls):
    client = await serve_hand_driven_client(served := Recorder(), tls)
    served.transport.write(b"last words")
    served.transport.close()
    client.sock.send(client.records(b"crosses the goodbye"))
    await turns()
    assert served.lost.result().reason == "APPLICATION_DATA_AFTER_CLOSE_NOTIFY"
    assert served.events == ["made", "lost"]
    assert await client.complete(client.tls.read) == b"last words"


@pytest.mark.parametrize("size", [300_000, 2_000_000], ids=["in the kernel", "in the transport"])
@pytest.mark.stock_bug("data that crosses its goodbye makes it drop what has not left")
async def test_close_in_mid_download_delivers_a_large_write_and_then_ends(tls, size):
    client = await serve_hand_driven_client(served := Recorder(), tls, ssl_shutdown_timeout=1000)
    served.transport.write(sent := noise(size))
    served.transport.close()
    received = bytearray()
    while len(received) < size:
        client.sock.send(client.records(b"more of the download"))
        await turns(3)
        received += await client.complete(lambda: client.tls.read(1 << 16))
    assert_same(received, sent)
    client.sock.send(client.records(b"and no goodbye"))
    assert await served.ending() is None


async def test_close_does_not_go_on_downloading_from_a_peer_that_takes_nothing(tls):
    ours, peer = await connect(Recorder(), Recorder(), "tls", tls)
    peer.transport.pause_reading()
    ours.transport.write(noise(3_000_000))
    ours.transport.close()
    while not ours.lost.done():
        peer.transport.write(bytes(4096))
        await asyncio.sleep(0.002)
    peer.transport.abort()
    assert ours.lost.result().reason == "APPLICATION_DATA_AFTER_CLOSE_NOTIFY"


@pytest.mark.aioev_only  # Stock asyncio fails the connection at the first record.
@pytest.mark.parametrize("peer", ["sends heartbeats", "streams and reads"])
async def test_close_waits_for_a_slow_peer(tls, peer):
    client = await serve_hand_driven_client(served := Recorder(), tls)
    served.transport.write(sent := noise(2_000_000))
    served.transport.close()
    received = bytearray()
    with mock.patch("aioev._loop.tls.DEAF_SECONDS", 0):
        for _ in range(20):
            client.sock.send(client.records(bytes(16_000 if "streams" in peer else 10)))
            await turns(3)
            for _ in range(4 * ("reads" in peer)):
                received += await client.complete(lambda: client.tls.read(1 << 16))
    while len(received) < len(sent):
        received += await client.complete(lambda: client.tls.read(1 << 16))
    assert_same(received, sent)


@pytest.mark.parametrize("ending", [os._exit, lambda _: os.execv("/bin/sh", ["sh", "-c", ""])])
def test_bytes_written_before_close_survive_the_end_of_the_process(new_loop, tls, ending):
    """A heartbeat of the peer is unread, so the kernel resets the connection."""

    async def work():
        _, writer = await asyncio.open_connection(
            sock=near, ssl=tls.client, server_hostname="localhost"
        )
        for _ in range(6):
            for part in b"a", b"b", b"c":
                writer.write(part)
            await turns()
        writer.write(b"?")
        writer.transport.get_write_buffer_size()  # which makes a batching loop send
        select.select([near], [], [])
        writer.write(b"last")
        writer.close()
        ending(0)

    near, far = tcp_pair()
    tls.server.num_tickets = 0  # so that only the heartbeat makes `near` readable
    if (pid := os.fork()) == 0:
        try:
            new_loop().run_until_complete(work())
        finally:
            os._exit(1)
    near.close()
    far.setblocking(True)
    with tls.server.wrap_socket(far, server_side=True) as secure, secure.makefile("rb") as file:
        assert file.read(19) == b"abc" * 6 + b"?"
        secure.sendall(b"heartbeat")
        assert os.waitpid(pid, 0)[1] == 0
        assert file.read(4) == b"last"


async def test_peername_is_known_after_answering_a_client_that_has_said_goodbye(tls):
    (_, client), (reader, writer) = await tls_streams(tls)
    await turns()
    client.write(b"request\n")
    client.close()
    await reader.readline()
    writer.write(b"answer\n")
    await writer.drain()
    assert writer.get_extra_info("peername") is not None


async def close_with_input_held_and_the_end_of_file(tls):
    ours, peer = await connect(Recorder(), Recorder(), "tls", tls)
    await turns()
    ours.transport.pause_reading()
    peer.transport.write(b"held")
    peer.transport.get_extra_info("socket").shutdown(socket.SHUT_WR)
    await turns()
    ours.transport.close()
    return ours


async def test_input_from_before_the_end_of_file_can_be_read_after_close(tls):
    ours = await close_with_input_held_and_the_end_of_file(tls)
    assert ours.events == ["made"]
    ours.transport.resume_reading()
    assert await ours.ending() is None
    assert (ours.events, ours.data) == (["made", "data", "eof", "lost"], b"held")


@pytest.mark.aioev_only  # Stock asyncio waits for ever.
async def test_close_does_not_wait_long_for_a_paused_protocol_and_loses_nothing(tls):
    with mock.patch("aioev._loop.tls.LINGER_SECONDS", 0):
        ours = await close_with_input_held_and_the_end_of_file(tls)
    assert (await ours.ending(), ours.data) == (None, b"held")


async def test_second_close_lets_go_of_the_session(tls):
    ours, peer = await connect(Recorder(), Recorder(), "tls", tls)
    session = weakref.ref(ours.transport.get_extra_info("ssl_object"))
    ours.hooks["eof"] = lambda _: asyncio.get_running_loop().call_soon(ours.transport.close)
    peer.transport.close()
    await ours.ending()
    assert session() is None
