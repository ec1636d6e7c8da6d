"""Transports call what the program has replaced, and raise the audit events that asyncio's do."""

import asyncio
import os
import socket
import subprocess
import sys
from unittest import mock

import pytest
from support.errors import take_only
from support.protocols import Echo, Recorder, assert_same, attach, connect, noise
from support.sockets import non_blocking, tcp_pair, unix_pair
from support.versions import since
from support.waiting import turns, until

# gevent, PySocks and test tools put a class of their own in the place of socket.socket.
PROGRAM = """
import asyncio, pkgutil, socket, sys

class Wrapper:
    '''Like gevent's, it holds a socket and is none itself.'''
    def __init__(self, *args, real=socket.socket, **keywords):
        self.inner = real(*args, **keywords)
    def __getattr__(self, name):
        return getattr(self.inner, name)

async def main():
    loop = asyncio.get_running_loop()
    near, far = socket.socketpair()
    far.setblocking(False)
    reader, writer = await asyncio.open_connection(sock=near)
    writer.write(b"ping")
    await loop.sock_sendall(far, await loop.sock_recv(far, 4))
    print(type(near).__name__, await reader.read(4))
    writer.close()
    far.close()

if sys.argv[2] == "after":
    pkgutil.resolve_name(sys.argv[1])
socket.socket = Wrapper
with asyncio.Runner(loop_factory=pkgutil.resolve_name(sys.argv[1])) as runner:
    runner.run(main())
"""


@pytest.mark.usefixtures("new_loop")
@pytest.mark.parametrize("moment", ["before", "after"])
def test_socket_class_replaced_before_or_after_the_import(loop_spec, moment):
    command = [sys.executable, "-c", PROGRAM, loop_spec, moment]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Wrapper b'ping'\n", "")


def spy_on(owner, name):
    """Wrap a function, and return the list of its calls' arguments."""
    calls, original = [], getattr(owner, name)
    setattr(owner, name, lambda *args: calls.append(args) or original(*args))
    return calls


def audited(event):
    calls = []
    sys.addaudithook(lambda name, args: calls.append(args) if name == event else None)
    return calls


async def test_large_exchange_through_patched_socket_methods(connect, kind, recorder):
    ours, _ = await connect(recorder(), Echo())
    into_buffer = kind == "tls" or recorder is not Recorder
    sends = spy_on(socket.socket, "send")
    receives = spy_on(socket.socket, "recv_into" if into_buffer else "recv")
    spy_on(socket.socket, "sendmsg")
    sent = noise(900_000)
    ours.transport.write(sent[:500_000])
    ours.transport.writelines([b"", bytearray(sent[500_000:600_000]), memoryview(sent)[600_000:]])
    await until(lambda: len(ours.data) >= len(sent))
    assert_same(ours.data, sent)
    assert sends and receives


async def test_patched_send_may_take_little_or_nothing():
    ours, peer = await connect(Recorder(), Recorder())
    with mock.patch.object(socket.socket, "send", side_effect=BlockingIOError):
        ours.transport.write(b"first ")
    assert ours.transport.get_write_buffer_size() == 6
    await until(lambda: peer.data == b"first ")
    with mock.patch.object(
        socket.socket, "send", lambda sock, data: os.write(sock.fileno(), data[:1])
    ):
        ours.transport.write(b"second")
    assert ours.transport.get_write_buffer_size() == 5
    await until(lambda: peer.data == b"first second")


@pytest.mark.parametrize("method", ["send", "recv"])
async def test_failure_of_a_patched_method_ends_the_connection(method, loop_errors):
    near, far = tcp_pair()
    ours, error = await attach(Recorder(), near), KeyError()
    far.send(b"x")
    with mock.patch.object(socket.socket, method, side_effect=error):
        ours.transport.write(b"x")
        assert await ours.ending() is error
    assert take_only(loop_errors)["exception"] is error


@pytest.mark.aioev_only
@pytest.mark.parametrize("answer", [-1, 1000, None])
async def test_impossible_count_from_a_patched_send_is_an_error(answer, loop_errors):
    ours, _ = await connect(Recorder(), Recorder())
    with mock.patch.object(socket.socket, "send", return_value=answer):
        ours.transport.write(b"x")
    assert await ours.ending() is take_only(loop_errors)["exception"]


async def test_socket_that_changes_its_class():
    class Shouting(socket.socket):
        __slots__ = ()

        def send(self, data):
            return super().send(data.upper())

    near, far = unix_pair()
    ours = await attach(Recorder(), near)
    near.__class__ = Shouting
    ours.transport.write(b"quiet")
    assert far.recv(10) == b"QUIET"


async def test_pipes_go_through_patched_read_and_write():
    loop, (reading, writing) = asyncio.get_running_loop(), os.pipe()
    _, reader = await loop.connect_read_pipe(Recorder, os.fdopen(reading, "rb", 0))
    transport, _ = await loop.connect_write_pipe(Recorder, os.fdopen(writing, "wb", 0))
    reads, writes = spy_on(os, "read"), spy_on(os, "write")
    sent = noise(300_000)
    for start in range(0, len(sent), 30_000):
        transport.write(sent[start : start + 30_000])
    transport.close()
    await reader.ending()
    assert_same(reader.data, sent)
    assert reads[0] == (reading, 256 * 1024) and writes[0][0] == writing


@pytest.mark.parametrize("refusal", ["patch", "audit hook"])
async def test_datagram_can_be_refused(refusal):
    def refuse(event, *_):
        if event == "socket.sendto" or isinstance(event, socket.socket):
            raise PermissionError

    loop, protocol = asyncio.get_running_loop(), mock.Mock(asyncio.DatagramProtocol)
    transport, _ = await loop.create_datagram_endpoint(lambda: protocol, ("127.0.0.1", 0))
    if refusal == "patch":
        socket.socket.sendto = refuse
    else:
        sys.addaudithook(refuse)
    transport.sendto(b"escaped", transport.get_extra_info("sockname"))
    await turns()
    assert isinstance(protocol.error_received.call_args.args[0], PermissionError)
    protocol.datagram_received.assert_not_called()


@since(3, 12)
async def test_writelines_is_audited_and_write_is_not():
    near, far = unix_pair()
    ours, calls = await attach(Recorder(), near), audited("socket.sendmsg")
    ours.transport.write(b"a")
    ours.transport.writelines([b"b", b"c"])
    assert (calls, far.recv(10)) == ([(near, None)], b"abc")


def spy_on_tasks():
    calls = []

    def factory(loop, coroutine, **options):
        calls.append(coroutine)
        return asyncio.Task(coroutine, loop=loop, **options)

    asyncio.get_running_loop().set_task_factory(factory)
    return calls


@pytest.mark.parametrize(
    "watch",
    [lambda: spy_on(socket.socket, "accept"), lambda: audited("socket.__new__"), spy_on_tasks],
    ids=["patch", "audit hook", "task factory"],
)
async def test_running_server_lets_its_accepts_be_watched(watch):
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Echo, "127.0.0.1", 0)
    client = non_blocking(socket.create_connection(server.sockets[0].getsockname()))
    calls = watch()
    client.send(b"x")
    assert await loop.sock_recv(client, 1) == b"x" and calls


@pytest.mark.aioev_only
def test_unknown_socket_constructor_is_called_for_each_connection():
    """aioev otherwise makes that socket without the constructor."""
    command = [sys.executable, "-c", CHANGED_CONSTRUCTOR]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "True\n", done.stderr
    assert "socket.__init__" in done.stderr


CHANGED_CONSTRUCTOR = """
import asyncio, socket

exec('''
class socket_:
    def __init__(self, family=AF_INET, type=SOCK_STREAM, proto=0, fileno=None):
        _socket.socket.__init__(self, family, type, proto, fileno)
        self._io_refs, self._closed = 100, False
''', vars(socket))
code = socket.socket_.__init__.__code__
socket.socket.__init__.__code__ = code.replace(co_qualname="socket.__init__")
import aioev

async def main():
    accepted = asyncio.Queue()
    server = await asyncio.start_server(lambda _, writer: accepted.put_nowait(writer), "127.0.0.1")
    with socket.create_connection(server.sockets[0].getsockname()):
        print((await accepted.get()).transport._sock._io_refs == 100)

aioev.run(main())
"""


async def test_wrapped_get_extra_info_is_called():
    ours, _ = await connect(Recorder(), Recorder())
    peer = ours.transport.get_extra_info("peername")
    calls = spy_on(asyncio.BaseTransport, "get_extra_info")
    assert ours.transport.get_extra_info("peername") == peer
    assert calls == [(ours.transport, "peername")]


async def test_mocked_get_extra_info_is_not_given_the_transport():
    ours = await attach(Recorder(), (pair := unix_pair())[0])
    with pair[1], mock.patch("asyncio.BaseTransport.get_extra_info") as method:
        assert ours.transport.get_extra_info("peername") is method.return_value
    method.assert_called_once_with("peername")


async def test_patched_wake_up_of_a_stream_reader_is_called():
    near, far = tcp_pair()
    reader, _writer = await asyncio.open_connection(sock=near)
    calls = spy_on(asyncio.StreamReader, "_wakeup_waiter")
    far.send(b"x")
    assert await reader.read(1) == b"x" and calls == [(reader,)]


async def test_transport_can_be_marked_closing_to_hand_its_socket_on():
    loop, (ours, peer) = asyncio.get_running_loop(), await connect(Recorder(), Recorder())
    ours.transport.pause_reading()
    ours.transport._closing = True
    loop.call_soon(peer.transport.write, b"next layer")
    assert await loop.sock_recv(ours.transport._sock, 99) == b"next layer"
    ours.transport._closing = False
    ours.transport.close()
    assert await ours.ending() is None


async def test_accepted_connection_calls_a_method_patched_on_asyncio_s_transport():
    server = await asyncio.get_running_loop().create_server(Echo, "127.0.0.1", 0)
    calls = spy_on(asyncio.selector_events._SelectorSocketTransport, "write")
    with socket.create_connection(server.sockets[0].getsockname()) as client:
        client.send(b"x")
        await until(lambda: calls)
        assert client.recv(1) == calls[0][1] == b"x"


async def test_library_may_end_a_connection_with_its_own_error(loop_errors):
    ours, _ = await connect(Recorder(), Recorder())
    assert not ours.transport._conn_lost and ours.transport._server is None
    ours.transport._fatal_error(error := KeyError(), "given up")
    assert ours.transport._conn_lost and await ours.ending() is error
    assert take_only(loop_errors)["message"] == "given up"


async def test_pipe_of_a_child_can_be_reached():
    child = await asyncio.create_subprocess_exec("cat", stdin=subprocess.PIPE)
    transport = child.stdin.transport
    assert transport._pipe.fileno() == transport._fileno
    child.stdin.close()
    await child.wait()
    await child.stdin.wait_closed()
    assert transport._pipe is None
    transport._pipe = transport._conn_lost = 7
    assert transport._pipe == transport._conn_lost == 7
    transport._pipe = None  # Its destructor would close the 7.


async def test_end_of_file_calls_a_replaced_close():
    near, far = unix_pair()
    ours = await attach(Recorder(), near)
    calls = spy_on(ours.transport, "close")
    far.close()
    await ours.ending()
    assert calls == [()]


async def test_server_calls_the_loop_s_replaced_maker_of_transports():
    loop, served = asyncio.get_running_loop(), Recorder()
    loop._make_socket_transport = maker = mock.Mock(wraps=loop._make_socket_transport)
    server = await loop.create_server(lambda: served, "127.0.0.1", 0)
    socket.create_connection(server.sockets[0].getsockname()).close()
    await served.ending()
    maker.assert_called_once()


async def test_water_marks_can_be_set_directly():
    ours, _ = await connect(Recorder(), Recorder())
    ours.transport._low_water, ours.transport._high_water = 0, 1 << 30
    ours.transport.write(bytes(2 << 20))
    assert (ours.transport.get_write_buffer_limits(), ours.events) == ((0, 1 << 30), ["made"])


@pytest.mark.aioev_only
@pytest.mark.parametrize("kind", ["tcp", "tls"])
async def test_with_nothing_replaced_a_connection_is_accepted_without_a_task(kind, tls):
    loop, tasks = asyncio.get_running_loop(), []
    loop.set_debug(False)
    server = await loop.create_server(
        lambda: tasks.append(asyncio.current_task()) or Echo(),
        "127.0.0.1",
        ssl=tls.server if kind == "tls" else None,
    )
    with socket.create_connection(server.sockets[0].getsockname()):
        await until(lambda: tasks)
    assert tasks == [None]
