"""new_batching_loop() holds a turn's small writes, and changes nothing else.

The contract of test_contract.py holds for it too.
"""

import asyncio
import os
import socket
import struct
import sys
import time

import pytest
from support.protocols import Recorder, assert_same, attach, connect, noise
from support.sockets import read_to_eof, reset_on_close, tcp_pair, unix_pair
from support.versions import since
from support.waiting import run_one_turn, turns, until

pytestmark = pytest.mark.aioev_only


@pytest.fixture
def loop_spec():
    return "aioev:new_batching_loop"


def arrived(sock):
    try:
        return sock.recv(1 << 20)
    except BlockingIOError:
        return None


def segments_sent(transport):
    info = transport.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256)
    return struct.unpack_from("I", info, 156)[0]  # tcpi_data_segs_out


async def holding(data=b"held"):
    near, far = unix_pair()
    ours = await attach(Recorder(), near)
    ours.transport.write(data)
    assert arrived(far) is None
    return ours, far


@pytest.mark.parametrize("kind", ["tcp", "tls"])
async def test_writes_of_one_callback_leave_as_one_packet_and_one_record(kind, tls):
    ours, peer = await connect(Recorder(), Recorder(), kind, tls)
    await turns()
    loop, scratch = asyncio.get_running_loop(), bytearray(b"b")
    segments, written = segments_sent(ours.transport), loop.stats().bytes_written
    for _ in range(20):
        ours.transport.write(b"a")
        ours.transport.writelines([scratch, memoryview(b"c")])
    scratch.clear()
    await until(lambda: peer.data == b"abc" * 20)
    assert segments_sent(ours.transport) - segments == 1
    assert loop.stats().bytes_written - written < 100


async def test_they_have_left_by_the_next_turn():
    _, far = await holding()
    await asyncio.sleep(0)
    assert arrived(far) == b"held"


async def test_they_leave_between_callbacks_once_they_have_waited():
    near, far = unix_pair()
    loop, ours, seen = asyncio.get_running_loop(), await attach(Recorder(), near), []
    loop.call_soon(ours.transport.write, b"held")
    loop.call_soon(time.sleep, 0.002)
    loop.call_soon(lambda: seen.append(arrived(far)))
    await asyncio.sleep(0)
    assert seen == [b"held"]


@pytest.mark.parametrize(
    "method", ["close", "abort", "write_eof", "get_write_buffer_size", "set_write_buffer_limits"]
)
async def test_call_that_sends_them_first(method):
    ours, far = await holding()
    assert not getattr(ours.transport, method)()
    assert arrived(far) == b"held"


@pytest.mark.parametrize("ending", ["close", "abort"])
async def test_ending_tls_sends_them_first(ending, tls):
    ours, peer = await connect(Recorder(), Recorder(), "tls", tls)
    await turns()
    ours.transport.write(b"held")
    getattr(ours.transport, ending)()
    await peer.ending()
    assert peer.data == b"held"


@pytest.mark.parametrize("kind", ["tcp", "tls"])
async def test_reply_survives_a_callback_that_fails_after_it(kind, tls, loop_errors):
    def reply_and_fail(protocol):
        protocol.transport.write(b"reply")
        raise KeyError

    ours, _ = await connect(Recorder(), Recorder(data=reply_and_fail), kind, tls)
    ours.transport.write(b"request")
    await ours.ending()
    assert ours.data == b"reply" and loop_errors.pop()


@since(3, 13)
@pytest.mark.parametrize("ending", ["close_clients", "abort_clients"])
async def test_ending_the_stream_under_tls_sends_them_first(ending, tls):
    loop, served = asyncio.get_running_loop(), Recorder()
    server = await loop.create_server(lambda: served, "127.0.0.1", 0, ssl=tls.server)
    address = server.sockets[0].getsockname()
    _, client = await loop.create_connection(Recorder, *address, ssl=tls.client)
    await until(lambda: served.transport)
    served.transport.write(b"held")
    getattr(server, ending)()
    await client.ending()
    assert client.data == b"held"


async def test_plain_text_goes_ahead_of_start_tls(tls):
    ours, far = await holding()
    loop = asyncio.get_running_loop()
    upgrade = loop.start_tls(ours.transport, ours, tls.client, server_hostname="localhost")
    loop.call_soon(ours.transport.write, b" too")
    task = loop.create_task(upgrade)
    await turns()
    assert arrived(far).startswith(b"held too\x16")
    task.cancel()


async def test_large_write_and_sendfile_keep_their_place(tmp_path):
    (path := tmp_path / "file").write_bytes(b"file")
    ours, far = await holding()
    ours.transport.write(large := noise(30_000))
    assert_same(arrived(far), b"held" + large)
    ours.transport.write(b"head ")
    with path.open("rb") as file:
        await asyncio.get_running_loop().sendfile(ours.transport, file)
    ours.transport.write(b" tail")
    ours.transport.close()
    assert await read_to_eof(far) == b"head file tail"


async def test_fork_sends_them_once():
    _, far = await holding()
    if (child := os.fork()) == 0:
        os._exit(0 if arrived(far) == b"held" else 1)
    assert os.waitpid(child, 0)[1] == 0
    await turns()
    assert arrived(far) is None


@pytest.mark.parametrize("high", [0, 1000, 65536])
async def test_pause_comes_with_the_write_that_passes_the_limit(high):
    near, _far = unix_pair()
    ours = await attach(Recorder(), near)
    ours.transport.set_write_buffer_limits(high)
    while "pause" not in ours.events:
        ours.transport.write(bytes(100))
    assert high < ours.transport.get_write_buffer_size() <= high + 100


async def test_failure_to_send_them_reaches_connection_lost():
    near, far = tcp_pair()
    ours = await attach(Recorder(), near)
    ours.transport.pause_reading()
    reset_on_close(far)
    far.close()
    ours.transport.write(b"held")
    assert isinstance(await ours.ending(), ConnectionError)


@pytest.mark.parametrize("leave", ["stop", "exit", "outside a turn"])
def test_nothing_is_held_while_the_loop_is_not_running(new_loop, leave):
    near, far = unix_pair()
    with asyncio.Runner(loop_factory=new_loop) as runner:
        loop = runner.get_loop()
        transport, _ = runner.run(loop.create_connection(asyncio.Protocol, sock=near))
        if leave == "outside a turn":
            transport.write(b"short")
        else:
            loop.call_soon(transport.write, b"short")
        if leave == "stop":
            run_one_turn(loop)
        elif leave == "exit":
            loop.call_soon(sys.exit)
            with pytest.raises(SystemExit):
                loop.run_forever()
        assert arrived(far) == b"short"
