"""What is particular to TCP and Unix stream transports."""

import asyncio
import gc
import socket

import pytest
from support.errors import take_only
from support.protocols import BufferedRecorder, Echo, Recorder, attach, connect
from support.sockets import unix_pair
from support.waiting import turns, until


def no_delay(protocol):
    sock = protocol.transport.get_extra_info("socket")
    return sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY) != 0


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
async def test_both_ends_switch_nagle_off(host):
    loop, served = asyncio.get_running_loop(), Recorder()
    server = await loop.create_server(lambda: served, host, 0)
    _, client = await loop.create_connection(Recorder, *server.sockets[0].getsockname()[:2])
    await until(lambda: served.transport)
    assert no_delay(client) and no_delay(served)
    assert served.transport.get_extra_info("sockname") == server.sockets[0].getsockname()
    assert served.transport.get_extra_info("peername") == (
        client.transport.get_extra_info("sockname")
    )


@pytest.mark.stock_bug("it looks at the socket's proto, which is 0 here")
async def test_nagle_is_off_for_sockets_made_without_a_protocol_number():
    loop, served = asyncio.get_running_loop(), Recorder()
    listener = socket.create_server(("127.0.0.1", 0))
    await loop.create_server(lambda: served, sock=listener)
    (sock := socket.socket()).connect(listener.getsockname())
    client = await attach(Recorder(), sock)
    await until(lambda: served.transport)
    assert (listener.proto, sock.proto) == (0, 0)
    assert no_delay(client) and no_delay(served)


async def test_empty_receive_buffer_is_an_error(loop_errors):
    ours, peer = await connect(BufferedRecorder(), Recorder())
    ours.size = 0
    peer.transport.write(b"x")
    assert str(await ours.ending()) == "get_buffer() returned an empty buffer"
    assert take_only(loop_errors)["message"] == "Fatal error: protocol.get_buffer() call failed."


async def test_nothing_is_read_after_close_while_the_queue_drains():
    ours, peer = await connect(Recorder(), Recorder())
    peer.transport.pause_reading()
    ours.transport.write(bytes(3 << 20))
    ours.transport.close()
    peer.transport.write(b"unwanted")
    await turns()
    assert (ours.events, ours.transport.is_reading()) == (["made", "pause"], False)


async def test_zero_limit_pauses_for_any_queued_byte_and_resumes_when_none_is_left():
    left = []
    ours = Recorder(resume=lambda p: left.append(p.transport.get_write_buffer_size()))
    await connect(ours, Recorder())
    ours.transport.set_write_buffer_limits(0)
    ours.transport.write(b"fits")
    assert ours.events == ["made"]
    ours.write_until_paused()
    await until(lambda: left)
    assert left == [0]


async def test_repeated_writes_to_a_lost_connection_are_logged(caplog):
    ours, _ = await connect(Recorder(), Recorder())
    ours.transport.abort()
    await ours.ending()
    for _ in range(6):
        ours.transport.write(b"x")
    assert caplog.messages == ["socket.send() raised exception."] * 2
    assert ours.transport.get_protocol() is None


async def test_forgotten_transport_warns_and_closes_its_socket():
    near, far = unix_pair()
    (await attach(Recorder(), near)).transport.pause_reading()
    with pytest.warns(ResourceWarning, match="unclosed transport"):
        await turns()
        gc.collect()
    assert far.recv(1) == b""


def test_transport_outlives_its_loop(new_loop):
    near, far = unix_pair()
    loop = new_loop()
    transport, _ = loop.run_until_complete(loop.create_connection(Echo, sock=near))
    loop.close()
    with pytest.raises(RuntimeError, match="Event loop is closed"):
        transport.close()
    with pytest.warns(ResourceWarning, match="unclosed transport"):
        del transport, _
        gc.collect()
    assert far.recv(1) == b""


async def test_refused_connection():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionRefusedError, match="Connect call failed"):
            await asyncio.open_connection(*bound.getsockname())


async def test_datagram_socket_is_refused():
    with pytest.raises(ValueError, match="A Stream Socket was expected"):
        await attach(Recorder(), unix_pair(socket.SOCK_DGRAM)[0])
