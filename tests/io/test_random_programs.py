"""Random I/O must bring the same events, in the same turns, as on stock asyncio.

Nothing here depends on real time. Each endpoint's peer is a bare descriptor that the program works
by hand, and loopback delivers during the sending call. Only Unix sockets and pipes are filled up,
since how much TCP takes depends on its timers. Within a turn, the order of two endpoints is the
kernel's choice, so each has a log of its own.
"""

import asyncio
import os
import socket
import ssl
import sys
from contextlib import ExitStack, closing, suppress

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from support.properties import seeded
from support.sockets import non_blocking, tcp_pair, unix_pair
from support.versions import is_before

EXAMPLES = int(os.environ.get("EXAMPLES", "150"))
LAST_TURNS = 8
FLOOD = bytes(400_000)


class Endpoint(asyncio.Protocol):
    """One end of a connection, with a method for each step that a program may take on it."""

    CALLBACKS = ("made", "data", "eof", "lost", "paused")
    REACTIONS = ("write", "close", "abort", "pause_reading", "fail")
    STEPS = (
        *("write", "write_lines", "write_eof", "close", "abort", "pause_reading", "resume_reading"),
        *("duplicate", "cancel", "peer_send", "peer_send", "peer_read", "peer_eof", "peer_close"),
    )

    def __init__(self, machine, reactions):
        self.machine, self.loop, self.reactions = machine, machine.loop, reactions
        self.log, self.tasks, self.transport = [], [], None
        self.near, self.far = map(machine.files.enter_context, self.make_pair())

    def note(self, *event):
        self.log.append((self.machine.turn, *event))

    def take(self, step):
        """Steps on a transport are skipped unless it lives: asyncio's break in their own ways."""
        if self.transport or step.startswith(("peer", "cancel", "sock")):
            try:
                self.note(step, getattr(self, step)(), self.transport and self.describe())
            except (OSError, RuntimeError) as error:
                self.note(step, "failed" if step.startswith("peer") else type(error))

    def describe(self):
        return self.transport.is_closing()

    def spawn(self, name, coroutine):
        self.tasks.append(task := self.loop.create_task(coroutine))
        task.add_done_callback(lambda _: self.note(name, outcome(task)))

    def cancel(self):
        return self.tasks[-1].cancel()

    # The protocol

    def react(self, callback, *details):
        self.note(callback, *details)
        if (reaction := self.reactions.get(callback)) == "fail":
            raise KeyError(self)
        # Stock asyncio used to start reading all the same (python/cpython#103607).
        if (callback, reaction) == ("made", "pause_reading") and is_before("3.11.4"):
            return
        if reaction:
            self.take(reaction)

    def connection_made(self, transport):
        self.transport = transport
        self.react("made")

    def data_received(self, data):
        self.react("data", data)

    def eof_received(self):
        self.react("eof")

    def pause_writing(self):
        self.react("paused")

    def resume_writing(self):
        self.note("resumed")

    def connection_lost(self, error):
        self.transport = None
        self.react("lost", type(error))

    # The steps

    def write(self):
        self.transport.write(b"out")

    def write_lines(self):
        if sys.version_info[:2] != (3, 12) or not self.transport.is_closing():  # 3.12 would break.
            self.transport.writelines([b"one", b"two"])

    def flood(self):
        self.transport.write(FLOOD)

    def write_eof(self):
        self.transport.write_eof()

    def close(self):
        self.transport.close()

    def abort(self):
        self.transport.abort()

    def pause_reading(self):
        self.transport.pause_reading()

    def resume_reading(self):
        self.transport.resume_reading()

    def duplicate(self):
        self.machine.files.callback(os.close, os.dup(self.descriptor()))

    def descriptor(self):
        return self.near.fileno()

    def peer_send(self):
        self.far.send(b"input")

    def peer_read(self):
        return len(self.far.recv(len(FLOOD)))

    def peer_eof(self):
        self.far.shutdown(socket.SHUT_WR)

    def peer_close(self):
        self.far.close()

    def each_turn(self):
        pass


class Tcp(Endpoint):
    make_pair = staticmethod(tcp_pair)

    async def open(self):
        await self.loop.create_connection(lambda: self, sock=self.near)


class HalfOpen(Tcp):
    def eof_received(self):
        super().eof_received()
        return True


class Buffered(Tcp, asyncio.BufferedProtocol):
    def get_buffer(self, size_hint):
        self.buffer = bytearray(3)
        return self.buffer

    def buffer_updated(self, count):
        self.react("data", self.buffer[:count])


class Unix(Tcp):
    STEPS = (*Tcp.STEPS, "flood", "flood", "peer_read", "peer_read")
    make_pair = staticmethod(unix_pair)


class Accepted(Endpoint):
    def make_pair(self):
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client = socket.create_connection(listener.getsockname())
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener, non_blocking(client)

    async def open(self):
        await self.loop.create_server(lambda: self.note("factory") or self, sock=self.near)

    def descriptor(self):
        return self.transport.get_extra_info("socket").fileno()


class Streams(Unix):
    """Its only callbacks are the tasks that read and drain."""

    STEPS = (*Unix.STEPS, "read", "read", "drain", "wait_closed")

    async def open(self):
        self.reader, self.writer = await asyncio.open_connection(sock=self.near, limit=4)
        self.transport = self.writer.transport
        self.spawn("closed", self.forget_when_closed())

    async def forget_when_closed(self):
        try:
            await self.writer.wait_closed()
        finally:
            self.transport = None

    def descriptor(self):
        return self.far.fileno()

    def read(self):
        self.spawn("read", self.reader.read(7))

    def drain(self):
        self.spawn("drained", self.writer.drain())

    def wait_closed(self):
        self.spawn("waited", self.writer.wait_closed())


class Tls(Endpoint):
    """It keeps off stock asyncio's bugs. There, close() after an ending breaks the transport, and
    a pause holds back the handshake's end, or makes it deaf to close() once the peer has gone."""

    REACTIONS = ("write", "close", "abort", "fail")
    CALLBACKS = ("made", "data", "eof", "lost")
    STEPS = tuple(step for step in Endpoint.STEPS if step != "write_eof")
    make_pair = staticmethod(unix_pair)
    was_paused = was_ended = False

    async def open(self):
        options = {"ssl": self.machine.tls.client, "server_hostname": "localhost"}
        await self.loop.create_connection(lambda: self, sock=self.near, **options)

    def __init__(self, machine, reactions):
        super().__init__(machine, reactions)
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.peer = machine.tls.server.wrap_bio(self.incoming, self.outgoing, server_side=True)

    def close(self):
        if not self.was_ended:
            self.was_ended = True
            super().close()

    def abort(self):
        self.was_ended = True
        super().abort()

    def describe(self):
        """On 3.11, is_closing() ignores the transport below."""
        return sys.version_info >= (3, 12) and super().describe()

    def cancel(self):
        return not self.reactions and not self.transport and super().cancel()

    def peer_close(self):
        if not self.was_paused:
            super().peer_close()

    def pause_reading(self):
        if self.far.fileno() >= 0:
            self.was_paused = True
            super().pause_reading()

    def exchange(self, action):
        with suppress(OSError):
            self.incoming.write(self.far.recv(1 << 16))
        try:
            return action()
        finally:
            if self.outgoing.pending:
                self.far.send(self.outgoing.read())

    def each_turn(self):
        with suppress(OSError):
            self.exchange(self.peer.do_handshake)

    def peer_send(self):
        self.exchange(lambda: self.peer.write(b"input"))

    def peer_read(self):
        """All that there is, since the bounds of records are free."""
        received = b""
        with suppress(ssl.SSLWantReadError):
            while data := self.exchange(self.peer.read):
                received += data
            return received, "end"
        return received

    def peer_eof(self):
        self.was_ended = True
        self.exchange(self.peer.unwrap)


class Udp(Endpoint):
    CALLBACKS = ("made", "data", "error", "lost")
    STEPS = (
        *("write", "write", "close", "abort", "pause_reading", "resume_reading", "duplicate"),
        *("cancel", "peer_send", "peer_send", "peer_send", "peer_read", "peer_refuse"),
    )

    def make_pair(self):
        near, far = (non_blocking(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(2))
        near.bind(("127.0.0.1", 0))
        far.connect(near.getsockname())
        near.connect(far.getsockname())
        return near, far

    async def open(self):
        await self.loop.create_datagram_endpoint(lambda: self, sock=self.near)

    def datagram_received(self, data, address):
        self.react("data", data)

    def error_received(self, error):
        self.react("error", type(error))

    def write(self):
        self.transport.sendto(b"out")

    def peer_send(self):
        if self.near.fileno() >= 0:  # Or its port may be another program's by now.
            super().peer_send()

    if is_before("3.11.4"):  # Stock asyncio's datagram transport could not pause.

        def pause_reading(self):
            pass

        resume_reading = pause_reading

    def peer_refuse(self):
        """It keeps its port, but listens only to itself."""
        self.far.connect(self.far.getsockname())


class ReadPipe(Endpoint):
    CALLBACKS = ("made", "data", "eof", "lost")
    REACTIONS = ("close", "pause_reading", "fail")
    STEPS = (
        *("close", "pause_reading", "resume_reading", "duplicate", "cancel"),
        *("peer_send", "peer_send", "peer_close"),
    )

    def make_pair(self):
        reading, writing = os.pipe2(os.O_NONBLOCK)
        return os.fdopen(reading, "rb", 0), os.fdopen(writing, "wb", 0)

    async def open(self):
        await self.loop.connect_read_pipe(lambda: self, self.near)

    def peer_send(self):
        return self.far.closed or self.far.write(b"input")


class WritePipe(Endpoint):
    CALLBACKS = ("paused", "lost")  # Stock asyncio still watches a pipe that "made" has closed.
    REACTIONS = ("write", "close", "abort", "fail")
    STEPS = (
        *("write", "write_lines", "flood", "write_eof", "close", "abort", "duplicate", "cancel"),
        *("peer_read", "peer_read", "peer_close"),
    )

    def make_pair(self):
        return reversed(ReadPipe.make_pair(self))

    async def open(self):
        await self.loop.connect_write_pipe(lambda: self, self.near)

    def flood(self):
        self.transport.write(FLOOD[:140_000])

    def abort(self):
        if not self.transport.is_closing():  # Stock asyncio would lose the pipe twice.
            super().abort()

    def peer_read(self):
        return self.far.closed or len(self.far.read(len(FLOOD)) or b"")


class SocketCalls(Endpoint):
    """As asyncio demands, one call at a time waits in each direction."""

    STEPS = (
        *("sock_recv", "sock_recv", "sock_recv_into", "sock_sendall", "sock_flood", "cancel"),
        *("sock_duplicate", "sock_close", "peer_send", "peer_read", "peer_eof", "peer_close"),
    )
    WAKING_STEPS = ("peer_send", "peer_eof", "peer_close")
    make_pair = staticmethod(unix_pair)
    receiving = sending = woken = None

    async def open(self):
        pass

    def take(self, step):
        """aioev receives a turn later than stock asyncio, so nothing may change in between."""
        if self.receiving and not self.receiving.done():
            if self.woken is self.receiving and step in ("cancel", *self.WAKING_STEPS):
                return
            if step in self.WAKING_STEPS:
                self.woken = self.receiving
        super().take(step)

    def start(self, direction, call, argument):
        if (earlier := getattr(self, direction)) is None or earlier.done():
            self.spawn(direction, call(self.near, argument))
            setattr(self, direction, self.tasks[-1])

    def sock_recv(self):
        self.start("receiving", self.loop.sock_recv, 3)

    def sock_recv_into(self):
        self.start("receiving", self.loop.sock_recv_into, bytearray(8))

    def sock_sendall(self):
        self.start("sending", self.loop.sock_sendall, b"out")

    def sock_flood(self):
        self.start("sending", self.loop.sock_sendall, FLOOD)

    def sock_duplicate(self):
        self.duplicate()

    def sock_close(self):
        if all(task.done() for task in self.tasks):
            self.near.close()


def outcome(task):
    if task.cancelled():
        return "cancelled"
    return type(task.exception()) if task.exception() else task.result()


class Machine:
    """Runs each endpoint's script, whose items are the steps of one turn."""

    def __init__(self, loop, tls, files):
        self.loop, self.tls, self.files, self.turn = loop, tls, files, 0
        self.reports = []
        loop.set_exception_handler(self.report)

    def report(self, loop, context):
        error = context.get("exception")
        self.reports.append((self.turn, context["message"].split()[:3], repr(type(error))))

    def run(self, program):
        self.scripts = {kind(self, reactions): script for kind, reactions, script in program}
        for endpoint in self.scripts:
            endpoint.spawn("opened", endpoint.open())
        self.loop.call_soon(self.tick)
        self.loop.run_forever()
        logs = [list(endpoint.log) for endpoint in self.scripts], sorted(self.reports)
        self.end()
        return logs

    def tick(self):
        self.turn += 1
        if self.turn < max(map(len, self.scripts.values())) + LAST_TURNS:
            self.loop.call_soon(self.tick)
        else:
            self.loop.stop()
        for endpoint, script in self.scripts.items():
            endpoint.each_turn()
            for step in script[self.turn - 1] if self.turn <= len(script) else ():
                endpoint.take(step)

    def end(self):
        for endpoint in self.scripts:
            endpoint.reactions = {}
            if endpoint.transport:
                getattr(endpoint.transport, "abort", endpoint.transport.close)()
        for task in (tasks := asyncio.all_tasks(self.loop)):
            task.cancel()
        self.loop.run_until_complete(
            asyncio.wait([*tasks, self.loop.create_task(asyncio.sleep(0))])
        )


def endpoints(kind):
    reactions = st.dictionaries(
        st.sampled_from(kind.CALLBACKS), st.sampled_from(kind.REACTIONS), max_size=2
    )
    turns = st.lists(st.lists(st.sampled_from(kind.STEPS), max_size=3), min_size=3, max_size=9)
    script = st.builds(lambda wait, rest: [[]] * wait + rest, st.sampled_from([6, 3, 0]), turns)
    return st.tuples(st.just(kind), reactions, script)


KINDS = [
    Tcp,
    HalfOpen,
    Buffered,
    Unix,
    Accepted,
    Streams,
    Tls,
    Udp,
    ReadPipe,
    WritePipe,
    SocketCalls,
]
PROGRAMS = st.lists(st.one_of(*map(endpoints, KINDS)), min_size=1, max_size=4)


def events_of(program, new_loop, tls):
    with ExitStack() as files, closing(new_loop()) as loop:
        return Machine(loop, tls, files).run(program)


@pytest.mark.aioev_only
@pytest.mark.time_limit(120)
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:coroutine .* was never awaited")
def test_events_come_in_the_turns_of_stock_asyncio(new_loop, tls):
    @seeded(max_examples=EXAMPLES)
    @given(PROGRAMS)
    @example(
        [(Unix, {}, [[], [], ["flood", "flood"], ["peer_read"], ["write_lines", "peer_read"]])]
    )
    def compare(program):
        logs, reports = events_of(program, asyncio.new_event_loop, tls)
        # Some late calls make stock asyncio trip over a socket or a layer that it has dropped.
        assume(all(kind != repr(AttributeError) for *_, kind in reports))
        assert events_of(program, new_loop, tls) == (logs, reports)

    compare()
