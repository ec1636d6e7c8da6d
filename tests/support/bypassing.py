"""For each name that a fast path bypasses, work in which stock asyncio calls it.

A scenario sets up and warms the fast path, calls `ready` with the objects on which a name could be
replaced, and then does the work. Its own sockets are driven through `raw`, which nobody patches.
"""

import _socket
import asyncio
import contextlib
import functools
import os
import socket
import sys
import tempfile
import types
from collections import defaultdict
from unittest import mock

from support import protocols, sockets
from support.protocols import BufferedRecorder, Recorder, attach

raw = _socket.socket
SCENARIOS = defaultdict(list)  # by (path, name)


def calls(**names_by_path):
    def register(scenario):
        for path, names in names_by_path.items():
            for name in names.split():
                SCENARIOS[path, name].append(scenario)
        return scenario

    return register


class Socket(socket.socket):
    """Unlike its base, it lets an instance override a method."""


class Stage:
    """What a scenario is given."""

    def __init__(self, tls, on_ready, socket_class=socket.socket):
        self.tls, self.ready, self.socket_class = tls, on_ready, socket_class
        self.loop = asyncio.get_running_loop()
        self.cleanup = contextlib.ExitStack()

    def own(self, sock):
        sock = self.cleanup.enter_context(self.socket_class(fileno=sock.detach()))
        return sockets.non_blocking(sock)

    def tcp_pair(self):
        return map(self.own, sockets.tcp_pair())

    def udp_pair(self):
        near, far = (self.own(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(2))
        for sock in (near, far):
            sock.bind(("127.0.0.1", 0))
        return near, far

    def closing(self, transport):
        self.cleanup.callback(getattr(transport, "abort", transport.close))
        return transport

    async def play(self, scenario):
        with self.cleanup:
            await scenario(self)
        await asyncio.sleep(0)


def noting(original, note, names):
    """A replacement that calls `note` when it is used. For a module, `names` count as use."""
    if isinstance(original, property):
        return property(noting(original.fget, note, names))
    if isinstance(original, type):
        return type(
            original.__name__, (original,), {"__init__": noting(original.__init__, note, ())}
        )
    if isinstance(original, types.ModuleType):
        module = types.ModuleType(original.__name__)
        vars(module).update(vars(original))
        for name in names & vars(original).keys():
            setattr(module, name, noting(getattr(original, name), note, ()))
        return module

    @functools.wraps(original)
    def wrapper(*args, **kwargs):
        note()
        return original(*args, **kwargs)

    return wrapper


async def until(predicate):
    while not predicate():
        await asyncio.sleep(0)


@calls(
    CALL_SOON="call_soon",
    CALL_AT="call_at",
    CALL_LATER="call_later",
    NEW_HANDLE="_call_soon _check_closed Handle __init__",
    NEW_TIMER="_check_closed TimerHandle __init__",
    RUN_HANDLE="_run",
    RUN_ONCE="_run_once",
    TIME="time",
    CLOCK="monotonic time",
    GET_DEBUG="get_debug",
    CREATE_FUTURE="create_future Future",
    CREATE_TASK="create_task Task",
)
async def sleeping_task(stage):
    await asyncio.create_task(asyncio.sleep(1e-6))
    stage.ready()
    await asyncio.create_task(asyncio.sleep(1e-6))


@calls(CALL_SOON="call_soon", NEW_HANDLE="_call_soon Handle __init__")
async def task_switch(stage):
    stage.ready()
    await asyncio.sleep(0)


@calls(NEW_HANDLE="cancel cancelled", NEW_TIMER="_timer_handle_cancelled cancel cancelled when")
async def cancelled_handles(stage):
    stage.ready()
    for handle in (stage.loop.call_soon(int), timer := stage.loop.call_later(1, int)):
        handle.cancel()
        assert handle.cancelled()
    assert timer.when()


@calls(
    CALL_SOON_THREADSAFE="call_soon_threadsafe", WAKE="_write_to_self", EXECUTOR="run_in_executor"
)
async def thread(stage):
    stage.ready()
    await asyncio.to_thread(lambda: stage.loop.call_soon_threadsafe(int))


@calls(RUN_FOREVER="run_forever")
async def another_run(stage):
    other = stage.cleanup.enter_context(contextlib.closing(type(stage.loop)()))
    stage.ready(other)
    await asyncio.to_thread(other.run_until_complete, asyncio.sleep(0))


@calls(WATCH="add_reader add_writer remove_reader remove_writer")
async def watchers(stage):
    near, _ = stage.tcp_pair()
    stage.ready()
    stage.loop.add_reader(near, int)
    stage.loop.add_writer(near, int)
    assert stage.loop.remove_reader(near) and stage.loop.remove_writer(near)


@calls(
    STREAM_READER="data_received _stream_reader feed_data _wakeup_waiter",
    EXTRA_INFO="get_extra_info",
    RECEIVE="recv",
    SEND="send",
)
async def streams(stage):
    near, far = stage.tcp_pair()
    reader, writer = await asyncio.open_connection(sock=near)
    protocol = stage.closing(writer.transport).get_protocol()
    for is_warm in (False, True):
        if is_warm:
            stage.ready(reader, protocol, writer.transport, near)
        stage.loop.call_soon(raw.send, far, b"x")
        assert await reader.read(1) == b"x"
        writer.write(b"y")
        assert writer.get_extra_info("peername")


@calls(RECEIVE="recv_into", SEND="sendmsg" if sys.version_info >= (3, 12) else "send")
async def buffered_protocol(stage):
    near, far = stage.tcp_pair()
    protocol = await attach(BufferedRecorder(), near)
    stage.closing(protocol.transport)
    stage.ready(near)
    protocol.transport.writelines([b"a", b"b"])
    raw.send(far, b"x")
    await until(lambda: protocol.data)


@calls(RECEIVE="recvfrom", SEND="sendto")
async def datagrams(stage):
    class Receiver(asyncio.DatagramProtocol):
        def datagram_received(self, data, address):
            received.set_result(data)

    (near, _), received = stage.udp_pair(), stage.loop.create_future()
    transport, _ = await stage.loop.create_datagram_endpoint(Receiver, sock=near)
    stage.closing(transport)
    stage.ready(near)
    transport.sendto(b"x", raw.getsockname(near))
    assert await received == b"x"


@calls(
    RECEIVE="recv recv_into",
    SEND="send",
    SOCKET_CALLS="sock_recv sock_recv_into sock_sendall _check_ssl_socket",
)
async def stream_socket_calls(stage):
    near, far = stage.tcp_pair()
    stage.ready(near, far)
    await stage.loop.sock_sendall(near, b"xy")
    assert await stage.loop.sock_recv(far, 1) == b"x"
    assert await stage.loop.sock_recv_into(far, bytearray(1)) == 1


@calls(RECEIVE="recvfrom", SEND="sendto", SOCKET_CALLS="sock_recvfrom sock_recvfrom_into")
async def datagram_socket_calls(stage):
    near, far = stage.udp_pair()
    stage.ready(near, far)
    for _ in range(2):
        await stage.loop.sock_sendto(near, b"x", raw.getsockname(far))
    assert (await stage.loop.sock_recvfrom(far, 1))[0] == b"x"
    assert (await stage.loop.sock_recvfrom_into(far, bytearray(1)))[0] == 1


@calls(
    ACCEPT="accept _accept",
    CONNECT="connect _ensure_resolved",
    SOCKET_CALLS="sock_connect sock_accept _check_ssl_socket",
)
async def connecting_socket_calls(stage):
    listener, client = stage.own(socket.create_server(("127.0.0.1", 0))), stage.own(socket.socket())
    stage.ready(listener, client)
    await stage.loop.sock_connect(client, raw.getsockname(listener))
    raw.close((await stage.loop.sock_accept(listener))[0])


async def serve_one_client(stage, when_listening):
    served = Recorder()
    with contextlib.closing(
        await stage.loop.create_server(lambda: served, "127.0.0.1", 0)
    ) as server:
        address = server.sockets[0].getsockname()
        when_listening()
        with contextlib.closing(raw()) as client:
            client.connect(address)
        await served.lost
        await asyncio.sleep(0)


@calls(
    ACCEPT="accept _accept __init__ setblocking _accept_connection2",
    SOCKET_SETUP="getsockname setsockopt close _real_close",
)
async def listening_server(stage):
    await serve_one_client(stage, stage.ready)


@calls(ACCEPT="_accept_connection", TRANSPORT="_start_serving _set_nodelay")
async def new_server(stage):
    stage.ready()
    await serve_one_client(stage, int)


@calls(
    NEW_SOCKET="socket __init__ setblocking _connect_sock",
    CONNECT="connect _ensure_resolved",
    SOCKET_CALLS="sock_connect",
    SOCKET_SETUP="getsockname getpeername setsockopt",
)
async def new_connection(stage):
    address = stage.own(socket.create_server(("127.0.0.1", 0))).getsockname()
    stage.ready()
    stage.closing((await stage.loop.create_connection(asyncio.Protocol, *address))[0])


@calls(PIPE="read write")
async def pipes(stage):
    ends = [open(fd, mode, 0) for fd, mode in zip(os.pipe(), ("rb", "wb"), strict=True)]  # noqa: SIM115
    reading, received = await stage.loop.connect_read_pipe(Recorder, ends[0])
    writing, _ = await stage.loop.connect_write_pipe(asyncio.Protocol, ends[1])
    stage.closing(reading)
    stage.closing(writing)
    stage.ready()
    writing.write(b"x")
    await until(lambda: received.data)


@calls(
    TRANSPORT="_SelectorSocketTransport _SelectorDatagramTransport _make_socket_transport"
    " _make_datagram_transport __init__ _read_ready write writelines write_eof close abort"
    " pause_reading resume_reading _call_connection_lost sendto"
)
async def new_transports(stage):
    stage.ready()
    ours, peer = await protocols.connect(Recorder(), Recorder())
    ours.transport.pause_reading()
    ours.transport.resume_reading()
    ours.transport.write(b"a")
    ours.transport.writelines([b"b"])
    ours.transport.write_eof()
    await peer.lost
    ours.transport.abort()
    inbox = mock.Mock(asyncio.DatagramProtocol)
    transport, _ = await stage.loop.create_datagram_endpoint(lambda: inbox, ("127.0.0.1", 0))
    stage.closing(transport).sendto(b"x", transport.get_extra_info("sockname"))
    await until(lambda: inbox.datagram_received.called)


@calls(
    PIPE_TRANSPORT="_UnixReadPipeTransport _UnixWritePipeTransport __init__ _read_ready write close"
    " _make_read_pipe_transport _make_write_pipe_transport"
)
async def new_pipes(stage):
    stage.ready()
    reading, writing = os.pipe()
    _, received = await stage.loop.connect_read_pipe(Recorder, os.fdopen(reading, "rb", 0))
    _, sent = await stage.loop.connect_write_pipe(Recorder, os.fdopen(writing, "wb", 0))
    sent.transport.write(b"x")
    await until(lambda: received.data)
    for end in (sent, received):
        end.transport.close()
    await asyncio.gather(sent.lost, received.lost)


def small_file(stage):
    file = stage.cleanup.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
    file.write(b"x")
    file.seek(0)
    return file


@calls(SENDFILE="sendfile sock_sendfile _sock_sendfile_native _check_sendfile_params")
async def file_through_a_socket(stage):
    (near, _), file = stage.tcp_pair(), small_file(stage)
    stage.ready()
    assert await stage.loop.sock_sendfile(near, file) == 1


@calls(
    SENDFILE="sendfile sock_sendfile _sock_sendfile_native _check_sendfile_params",
    SENDFILE_HOOK="_sendfile_native",
)
async def file_through_a_transport(stage):
    (near, _), file = stage.tcp_pair(), small_file(stage)
    transport = stage.closing((await attach(Recorder(), near)).transport)
    stage.ready()
    assert await stage.loop.sendfile(transport, file) == 1


@calls(LOOKUP="getaddrinfo socket", EXECUTOR="run_in_executor")
async def lookup(stage):
    await stage.loop.getaddrinfo("localhost", 80)
    stage.ready()
    assert await stage.loop.getaddrinfo("localhost", 80)


@calls(TLS_RECORDS="read write")
async def tls_records(stage):
    pair = await protocols.connect(Recorder(), Recorder(), "tls", stage.tls)
    transports = [stage.closing(each.transport) for each in pair]
    stage.ready(*(each.get_extra_info("ssl_object") for each in transports))
    transports[0].write(b"x")
    await until(lambda: pair[1].data)


@calls(
    TLS_LAYER="_make_ssl_transport SSLProtocol __init__ connection_made connection_lost"
    " buffer_updated eof_received _SSLProtocolTransport"
)
async def tls_connection(stage):
    stage.ready()
    client, served = await protocols.connect(Recorder(), Recorder(), "tls", stage.tls)
    stage.closing(client.transport).get_extra_info("socket").shutdown(socket.SHUT_WR)
    await served.lost


@calls(TLS_LAYER="_create_transport_context")
async def tls_with_the_default_context(stage):
    near, far = stage.tcp_pair()
    raw.shutdown(far, socket.SHUT_WR)
    stage.ready()
    no_authorities = mock.patch.dict(os.environ, SSL_CERT_FILE=os.devnull)  # which load slowly
    with no_authorities, contextlib.suppress(ConnectionError):
        await stage.loop.create_connection(
            Recorder, sock=near, ssl=True, server_hostname="localhost"
        )


@calls(CHILD="_UnixSubprocessTransport _make_subprocess_transport")
async def child_process(stage):
    stage.ready()
    assert await (await asyncio.create_subprocess_exec("true")).wait() == 0


@calls(START_TLS="start_tls")
async def tls_upgrade(stage):
    client, served = await protocols.connect(Recorder(), Recorder())
    stage.ready()
    upgrade = stage.loop.start_tls
    for transport in await asyncio.gather(
        upgrade(client.transport, client, stage.tls.client, server_hostname="localhost"),
        upgrade(served.transport, served, stage.tls.server, server_side=True),
    ):
        stage.closing(transport)
