"""Each allocation of a piece of work fails in turn, in a new loop each time.

While the failure is armed, the protocols and callbacks are builtins that allocate nothing. So they
record faithfully, and the failure lands in aioev.
"""

import asyncio
import collections
import contextlib
import functools
import gc
import importlib
import itertools
import socket
import sys
import warnings
import weakref

import pytest
from reliability.links import KINDS, STREAM, Party, link, open_descriptors, settled
from support.sockets import unix_pair
from support.waiting import turns

testcapi = pytest.importorskip("_testcapi")

pytestmark = [pytest.mark.aioev_only, pytest.mark.time_limit(90)]

TURN = "one turn of the loop"


class Silent(asyncio.Protocol):
    """Records in deques, which have room for their first items."""

    def __init__(self, transport=None):
        self.transports, self.chunks, self.losses = (collections.deque() for _ in range(3))
        self.connection_made = self.transports.append
        self.data_received = self.error_received = self.chunks.append
        self.datagram_received = functools.partial(max, key=id)
        self.connection_lost = self.losses.append
        self.eof_received = self.pause_writing = self.resume_writing = bool
        if transport:
            transport.set_protocol(self)


class Trial:
    """One run of the work, in which the allocation of this number fails."""

    def __init__(self, number):
        self.number, self.failed = number, False

    async def perform(self, *steps):
        """Returns each step's result: MemoryError if it raised that."""
        loop = asyncio.get_running_loop()
        outcome = loop.create_future()
        loop.call_soon(lambda: outcome.set_result(self._perform(loop, steps)))
        return await outcome

    def _perform(self, loop, steps):
        calls = [(loop._run_once,) if step is TURN else step for step in steps]
        calls = [functools.partial(*call) for call in calls]
        results, places = [MemoryError] * len(calls), iter(list(range(len(calls))))
        probes = itertools.repeat(None, self.number + 1)
        loop._stopping = True  # so that a turn does not wait
        gc.collect()  # which empties the free lists
        sys._getframe()  # CPython may lose an exception if it cannot allocate this later.
        testcapi.set_nomemory(self.number, self.number + 1)
        for place in places:
            try:  # noqa: SIM105, as suppress() would allocate
                results[place] = calls[place]()
            except MemoryError:
                pass
        try:
            for _ in probes:
                object()
            self.failed = True
        except MemoryError:
            pass
        testcapi.remove_mem_hooks()
        loop._stopping = False
        return results


def fail_each_allocation(new_loop, work):
    """Whatever fails, there is no other error, and nothing is left behind."""
    warnings.simplefilter("ignore")  # Coroutines and sockets are dropped halfway.
    gc.disable()
    hoarder, hoard, unraisable = new_loop(), [], set()
    sys.unraisablehook = lambda event: unraisable.add(event.exc_type)
    descriptors, used_loops = open_descriptors(), []
    for number in itertools.count():
        # Take up the objects that aioev keeps for reuse, so that the work has to allocate.
        hoard += [(hoarder.call_later(1, int), hoarder.create_future()) for _ in range(30)]
        hoard += [hoarder.create_task(asyncio.sleep(0)) for _ in range(12)]
        if not run_trial(new_loop(), work, Trial(number), used_loops):
            break
    gc.collect(), gc.collect()  # The first may revive a task, to report it.
    assert number > 0
    assert unraisable <= {MemoryError}
    # Every handle, future and transport refers to its loop.
    assert [number for number, loop in enumerate(used_loops) if loop()] == [], "these leaked"
    assert open_descriptors() == descriptors


def run_trial(loop, work, trial, used_loops):
    """Returns whether the work got as far as the failing allocation."""
    reports = collections.deque()
    loop.call_exception_handler = reports.append
    used_loops.append(weakref.ref(loop))
    try:
        loop.run_until_complete(work(loop, trial))
        loop.run_until_complete(turns(3))
        errors = {type(report["exception"]) for report in reports if "exception" in report}
        assert errors <= {MemoryError}, reports
    except BaseException as error:
        error.add_note(f"when allocation {trial.number} failed")
        raise
    loop.close()
    return trial.failed


def test_every_callback_that_was_accepted_runs(new_loop):
    async def work(loop, trial):
        ran = collections.deque()
        schedulers = [(loop.call_soon,), (loop.call_soon_threadsafe,), (loop.call_later, 0)]
        steps = [(*how, ran.append, index) for index, how in enumerate(schedulers * 4)]
        results = await trial.perform(*steps, (loop.call_soon, max, 1, 2, 3), TURN)
        await turns()
        assert sorted(ran) == [n for n in range(len(steps)) if results[n] is not MemoryError]

    fail_each_allocation(new_loop, work)


def test_no_wake_up_is_lost_as_the_ready_queue_grows(new_loop):
    async def work(loop, trial):
        future, woken = loop.create_future(), collections.deque()
        for _ in range(1100):
            future.add_done_callback(id)
        future.add_done_callback(woken.append)
        await trial.perform((future.set_result, None))
        await turns()
        assert len(woken) == 1

    fail_each_allocation(new_loop, work)


@pytest.mark.parametrize("eager", [False, True][: 1 + (sys.version_info >= (3, 12))])
def test_every_task_that_was_created_ends(new_loop, eager):
    async def wait(future):
        return await future

    async def work(loop, trial):
        loop.set_task_factory(asyncio.eager_task_factory if eager else None)
        shared, refused, stock = loop.create_future(), loop.create_future(), asyncio.Future()
        earlier = loop.create_task(wait(shared))
        cancelled = loop.create_task(wait(asyncio.sleep(0)))
        cancelled.cancel()
        awaited = [shared, shared, refused, stock, earlier, asyncio.sleep(0), asyncio.sleep(1e-9)]
        steps = [(loop.create_task, wait(each)) for each in awaited]
        results = await trial.perform(
            *(*steps, TURN, (loop.create_future,), (shared.set_result, (1,))),
            *((refused.set_exception, MemoryError()), TURN, TURN, TURN),
        )
        stock.set_result(None)
        tasks = [earlier, cancelled, *(t for t in results if isinstance(t, asyncio.Task))]
        await settled(lambda: all(task.done() for task in tasks), 200)
        assert {type(t.exception()) for t in tasks if not t.cancelled()} <= {
            MemoryError,
            type(None),
        }

    fail_each_allocation(new_loop, work)


@pytest.mark.parametrize("kind", KINDS)
def test_bytes_arrive_or_the_loss_is_told(new_loop, kind, tls):
    async def work(loop, trial):
        near, far = (party.transport for party in await link(kind, tls, Party(), Party()))
        await turns()
        writer, reader = Silent(near), Silent(far)
        if kind != "pipe":
            near.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 16_000)
        size = 35_000 if "tls" in kind else 70_000  # TLS allocates for each record.
        parts = [STREAM[start : start + 10] for start in range(0, 200, 10)]
        pieces = [b"".join(parts), bytearray(STREAM[:size]), memoryview(STREAM)[:size]]
        results = await trial.perform(
            *((near.writelines, parts), (near.write, pieces[1]), (near.write, pieces[2])),
            *(TURN, (far.pause_reading,), (far.resume_reading,), (near.close,), *[TURN] * 8),
        )
        far.resume_reading()
        near.close()
        await settled(lambda: writer.losses and reader.losses, 1000)
        await turns()
        assert (len(writer.losses), len(reader.losses)) == (1, 1)
        accepted = b"".join(p for p, r in zip(pieces, results, strict=False) if r is None)
        received = b"".join(reader.chunks)
        is_told = writer.losses[0] or reader.losses[0]
        intact = accepted.startswith(received) if is_told else accepted == received
        assert intact

    fail_each_allocation(new_loop, work)


def test_accepted_connection_is_served_or_closed(new_loop):
    async def work(loop, trial):
        protocol = Silent()
        listener = socket.create_server(("127.0.0.1", 0))
        server = await loop.create_server(itertools.repeat(protocol).__next__, sock=listener)
        with socket.create_connection(listener.getsockname()) as client:
            client.send(b"hello")
            await trial.perform(TURN, TURN, TURN)
        await turns()
        assert len(protocol.losses) == len(protocol.transports)
        server.close()

    fail_each_allocation(new_loop, work)


def test_socket_of_an_accepted_connection_is_made_or_not(new_loop):
    async def work(loop, trial):
        party = Party()
        server = await loop.create_server(lambda: party, "127.0.0.1")
        with socket.create_connection(server.sockets[0].getsockname()) as client:
            await settled(lambda: party.transport)
            await trial.perform((party.transport.get_extra_info, "socket"), (repr, party.transport))
            party.send(5)
            assert client.recv(5) == STREAM[:5]
        await settled(lambda: party.losses)
        server.close()

    fail_each_allocation(new_loop, work)


def test_datagram_endpoint_ends_once(new_loop):
    async def work(loop, trial):
        ends = [await loop.create_datagram_endpoint(Silent, sock=sock) for sock in pair()]
        (near, sender), (far, receiver) = ends
        sends = [(near.sendto, bytearray(60_000))] * 7  # more than the kernel takes
        await trial.perform(*sends, TURN, (near.close,), TURN, TURN, (far.abort,), TURN)
        near.close(), far.close()
        await settled(lambda: sender.losses and receiver.losses, 200)
        assert (len(sender.losses), len(receiver.losses)) == (1, 1)

    pair = functools.partial(unix_pair, socket.SOCK_DGRAM)
    fail_each_allocation(new_loop, work)


def test_stream_reader_gets_the_bytes_or_the_error(new_loop):
    async def work(loop, trial):
        near, far = unix_pair()
        with far:
            reader, writer = await asyncio.open_connection(sock=near)
            far.send(STREAM[:1000])
            await trial.perform(TURN)
        with contextlib.suppress(MemoryError):
            assert await reader.read() == STREAM[:1000]
        writer.close()

    fail_each_allocation(new_loop, work)


def test_watchers_and_socket_calls(new_loop):
    async def work(loop, trial):
        near, far = unix_pair()
        with near, far:
            calls = [loop.sock_recv(far, 1000), loop.sock_sendall(near, bytes(400_000))]
            tasks = [loop.create_task(call) for call in calls]
            await trial.perform(TURN, TURN, (loop.add_writer, far, int), (loop.remove_writer, far))
            loop.remove_writer(far)
            near.shutdown(socket.SHUT_RDWR)
            await settled(lambda: all(task.done() for task in tasks), 200)
            errors = {type(task.exception()) for task in tasks}
            assert errors <= {MemoryError, BrokenPipeError, type(None)}

    fail_each_allocation(new_loop, work)


def test_accelerated_helpers_end_or_raise(new_loop):
    async def use_each():
        queue, event = asyncio.Queue(), asyncio.Event()
        async with asyncio.Lock(), asyncio.Semaphore(), asyncio.timeout(100):
            queue.put_nowait(1000)
            await queue.put(await queue.get())
            event.set()
            await event.wait()
        async with asyncio.TaskGroup() as group:
            group.create_task(asyncio.sleep(1e-9))
        await asyncio.gather(asyncio.sleep(0), asyncio.sleep(0))

    async def work(loop, trial):
        task = loop.create_task(use_each())
        await trial.perform(*[TURN] * 12)
        await turns()
        # As in asyncio, a group or a gather whose done callback failed waits until it is cancelled.
        task.cancel()
        await turns()
        if task.done() and not task.cancelled():
            assert isinstance(task.exception(), MemoryError | ExceptionGroup | None)

    importlib.import_module("aioev").accelerate()
    fail_each_allocation(new_loop, work)
