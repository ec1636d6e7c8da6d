"""Python that is legal but hostile to C: it must get a result or an exception, never a crash."""

import asyncio
import contextlib
import contextvars
import copy
import gc
import socket
import sys
import warnings
import weakref
from contextlib import closing

import pytest
from reliability.links import FLOOD, KINDS, Party, both_lost, link
from support.sockets import tcp_pair
from support.versions import since
from support.waiting import run_one_turn, turns


class OnDelete:
    """A callback whose destructor does something."""

    def __init__(self, action):
        self.action = action

    def __call__(self, *args):
        pass

    def __del__(self):
        self.action()


async def nothing():
    pass


async def wait_for(awaitable):
    return await awaitable


def holders(loop, sock):
    """Each way to make the loop hold a callback."""
    return [
        loop.call_soon,
        loop.call_soon_threadsafe,
        lambda callback: loop.call_later(100, callback),
        lambda callback: loop.call_soon(int, 1, 2, 3, callback),
        lambda callback: loop.add_reader(sock, callback),
        lambda callback: loop.add_writer(sock, callback),
    ]


@pytest.mark.aioev_only
def test_destructors_that_use_the_loop_while_it_closes(new_loop):
    outcomes = []

    def use_the_loop():
        loop.close()
        assert loop.remove_reader(near) is False
        for hold in holders(loop, near):
            with pytest.raises(RuntimeError, match="Event loop is closed"):
                hold(int)
        other_timer.cancel()
        outcomes.append(loop.stats().timers)

    loop, (near, far) = new_loop(), tcp_pair()
    with near, far:
        other_timer = loop.call_later(50, int)
        for hold in holders(loop, near):
            hold(OnDelete(use_the_loop))
        loop.close()
    assert outcomes == [0] * 6


def test_destructor_that_closes_the_loop_as_its_callback_is_dropped(new_loop):
    def replace_reader(loop):
        loop.add_reader(near, OnDelete(loop.close))
        loop.add_reader(near, int)

    def remove_writer(loop):
        loop.add_writer(near, OnDelete(loop.close))
        loop.remove_writer(near)

    def cancel_timer(loop):
        loop.call_later(1, int)
        loop.call_later(2, OnDelete(loop.close)).cancel()

    near, far = tcp_pair()
    with near, far:
        for drop in (replace_reader, remove_writer, cancel_timer):
            loop = new_loop()
            drop(loop)
            assert loop.is_closed()


@pytest.mark.aioev_only
def test_arguments_that_close_the_loop_as_they_are_read(new_loop):
    class Closing:
        def __float__(self):
            loop.close()
            return 1.0

        def __radd__(self, other):
            return float(self)

        def fileno(self):
            loop.close()
            return near.fileno()

    near, far = tcp_pair()
    with near, far:
        for method in ("call_at", "call_later", "add_reader", "add_writer"):
            loop = new_loop()
            with pytest.raises(RuntimeError, match="Event loop is closed"):
                getattr(loop, method)(Closing(), int)


async def test_destructors_that_rearrange_the_timers():
    loop, fired = asyncio.get_running_loop(), []

    def rearrange():
        for handle in doomed:
            handle.cancel()
        for _ in range(40):
            loop.call_at(0, fired.append, "added")

    doomed = [loop.call_at(when, OnDelete(rearrange)) for when in range(2, 40)]
    loop.call_at(1, OnDelete(rearrange))
    await turns()
    assert fired == ["added"] * 40 * 39


async def test_handle_that_cancels_itself_keeps_its_arguments_for_the_call():
    def callback(*parts):
        handles.pop(0).cancel()
        gc.collect()
        seen.append([list(part) for part in parts])

    loop, seen = asyncio.get_running_loop(), []
    handles = [loop.call_soon(callback, *([n] for n in range(count))) for count in range(5)]
    await turns()
    assert seen == [[[n] for n in range(count)] for count in range(5)]


@pytest.mark.parametrize("meddle", ["finish", "cancel", "add", "remove"])
@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.aioev_only
async def test_callback_whose_comparison_changes_the_future(meddle, count):
    class Meddler:
        def __call__(self, future):
            calls.append(self)

        def __eq__(self, other):
            if actions:
                actions.pop()()
            return False

    loop, calls = asyncio.get_running_loop(), []
    future = loop.create_future()
    actions = [
        {
            "finish": lambda: future.set_result(1),
            "cancel": future.cancel,
            "add": lambda: [future.add_done_callback(id) for _ in range(50)],
            "remove": lambda: future.remove_done_callback(int),
        }[meddle]
    ]
    for _ in range(count):
        future.add_done_callback(Meddler())
    assert future.remove_done_callback(len) == 0
    future.cancel()
    await turns()
    assert len(calls) == count


async def test_destructor_that_finishes_a_future_as_its_callbacks_are_scheduled():
    loop, results = asyncio.get_running_loop(), []
    future = loop.create_future()

    def add_more():
        future.add_done_callback(lambda done: results.append(done.result()))

    for _ in range(5):
        future.add_done_callback(OnDelete(add_more))
    future.set_result(7)
    await turns()
    assert results == [7] * 5


async def test_call_soon_wrapped_while_one_task_waits_for_another():
    loop = asyncio.get_running_loop()
    future = loop.create_future()
    outer = loop.create_task(wait_for(loop.create_task(wait_for(future))))
    await turns()
    call_soon = loop.call_soon
    loop.call_soon = lambda callback, *args, context=None: call_soon(
        lambda: callback(*args), context=context
    )
    future.set_result("value")
    await turns()
    assert outer.result() == "value"


def use_every_attribute(thing, *argument_lists):
    """Read, call and print all there is. Anything may raise, but not SystemError."""
    uses = [lambda: repr(thing), lambda: hash(thing), lambda: next(iter(thing))]
    uses.append(lambda: copy.copy(thing))
    for name in dir(thing):
        uses.append(lambda name=name: getattr(thing, name))
        if not name.startswith("_"):
            uses += [lambda n=name, a=args: getattr(thing, n)(*a) for args in argument_lists]
    for use in uses:
        try:
            result = use()
        except SystemError:
            raise
        except (Exception, asyncio.CancelledError):
            continue
        if asyncio.iscoroutine(result):
            result.close()
    return len(uses)


@pytest.mark.aioev_only
@pytest.mark.parametrize("name", ["Loop", "Future", "Task"])
def test_object_whose_init_never_ran(name, new_loop, capfd):
    import aioev

    kind = getattr(aioev, name)
    for blank_kind in (kind, type("Subclass", (kind,), {})):
        assert use_every_attribute(blank_kind.__new__(blank_kind), (), (int,), (1, int)) > 50


@pytest.mark.aioev_only
async def test_waiting_for_a_future_whose_init_never_ran():
    import aioev

    for kind in (aioev.Future, aioev.Task):
        with pytest.raises(RuntimeError):
            await kind.__new__(kind)


@pytest.mark.aioev_only
@pytest.mark.parametrize("kind", ["tcp", "tls", "pipe"])
async def test_handles_and_transports_cannot_be_made_blank_or_anew(kind, tls):
    loop = asyncio.get_running_loop()
    near, far = await link(kind, tls, Party(), Party())
    things = [loop.call_soon(int), loop.call_later(0, int), near.transport, far.transport]
    for thing in things:
        for make in (type(thing), type(thing).__new__, object.__new__, copy.copy):
            with pytest.raises(TypeError):
                make(thing if make is copy.copy else type(thing))
        with contextlib.suppress(AttributeError, TypeError, AssertionError):
            thing.__init__(int, (), loop)
    near.send(10)
    near.transport.close()
    await both_lost(near, far)
    assert len(far.received) == 10


@pytest.mark.aioev_only
@pytest.mark.parametrize("kind", KINDS)
def test_transport_that_outlives_its_connection_or_its_loop(kind, tls, new_loop):
    async def two_links():
        ended = await link(kind, tls, Party(), Party())
        ended[0].transport.close()
        await both_lost(*ended)
        return *ended, *await link(kind, tls, Party(), Party())

    with closing(new_loop()) as loop:
        parties = loop.run_until_complete(two_links())
    for party in parties:
        assert use_every_attribute(party.transport, (), (bytes(FLOOD),), ("socket",)) > 50
    with pytest.warns(ResourceWarning, match="unclosed"):
        del parties, party, loop
        gc.collect()


@pytest.mark.aioev_only
def test_loop_initialised_twice(new_loop):
    loop = new_loop()
    for _ in range(2):
        loop.__init__()
        assert loop.run_until_complete(asyncio.sleep(0.001, "ran")) == "ran"
        loop.close()


@pytest.mark.aioev_only
@pytest.mark.parametrize("when", ["new", "waiting", "running", "done"])
@pytest.mark.parametrize("as_kind", ["task", "future"])
async def test_task_initialised_twice(when, as_kind, loop_errors):
    loop = asyncio.get_running_loop()

    def initialise(task):
        with contextlib.suppress(RuntimeError):  # The latest releases refuse.
            if as_kind == "task":
                task.__init__(nothing(), loop=loop)
            else:
                asyncio.Future.__init__(task, loop=loop)

    async def body():
        if when == "running":
            initialise(asyncio.current_task())
        future = loop.create_future()
        loop.call_soon(future.set_result, None)
        await future

    for _ in range(3):
        task = loop.create_task(body())
        if when != "new":
            await (task if when == "done" else asyncio.sleep(0))
        if when != "running":
            initialise(task)
        await turns()
        reference = weakref.ref(task)
        del task
        loop_errors.clear()  # They tell of a task that was stepped after its end.
        gc.collect()
        loop_errors.clear()
        assert reference() is None
        assert asyncio.all_tasks() == {asyncio.current_task()}


@pytest.mark.aioev_only
async def test_finished_task_that_is_registered_again():
    for _ in range(3):
        task = asyncio.create_task(nothing())
        await task
        await turns()
        asyncio._register_task(task)
        del task
        assert asyncio.all_tasks() == {asyncio.current_task()}


@pytest.mark.aioev_only
async def test_awaiting_by_hand_with_any_arguments():
    warnings.simplefilter("ignore")
    future = asyncio.get_running_loop().create_future()
    throws = [(KeyError,), (KeyError(),), (KeyError, "x"), (KeyError, None, 1), (1,), (1, 2, 3, 4)]
    for finished in (False, True):
        assert use_every_attribute(iter(future), (), (None,), *throws) > 20
        assert future.cancel() != finished


@pytest.mark.aioev_only
async def test_cycle_through_a_slot_of_the_base_class_is_collected():
    handle = asyncio.get_running_loop().call_soon(int)
    asyncio.Handle._args.__set__(handle, [handle])
    reference = weakref.ref(handle)
    del handle
    await turns()
    gc.collect()
    assert reference() is None


@pytest.mark.aioev_only
async def test_accepted_connection_is_first_asked_for_its_socket_after_its_end():
    party = Party(made=lambda party: party.transport.close())
    async with await asyncio.get_running_loop().create_server(lambda: party, "127.0.0.1") as server:
        with socket.create_connection(server.sockets[0].getsockname()):
            await both_lost(party, party)
    assert party.transport.get_extra_info("socket").fileno() == -1


async def test_future_initialised_twice_is_pending_again_or_unchanged():
    loop = asyncio.get_running_loop()
    future = loop.create_future()
    future.set_result("first")
    try:
        future.__init__(loop=loop)
    except RuntimeError:
        assert await future == "first"
    else:
        loop.call_soon(future.set_result, "second")
        assert await future == "second"


@pytest.mark.aioev_only
async def test_future_and_task_revived_by_the_exception_handler(loop_errors):
    loop = asyncio.get_running_loop()
    loop.create_future().set_exception(KeyError())
    loop.create_task(wait_for(loop.create_future()))
    await turns()
    gc.collect()
    future, task = loop_errors[0]["future"], loop_errors[1]["task"]
    loop_errors.clear()
    assert isinstance(future.exception(), KeyError)
    assert task.cancel()
    await asyncio.wait([task])
    task.cancelled() or task.exception()  # The collector may have closed its coroutine.


@pytest.mark.aioev_only
@pytest.mark.parametrize(
    "chained", ["results", "callbacks", "waiting tasks", "handles", "contexts"]
)
def test_chain_of_100_000_is_freed(chained, new_loop):
    held = contextvars.ContextVar("held")

    def extend(last):
        if chained == "handles":
            return loop.call_soon(id, last)
        if chained == "waiting tasks":
            return loop.create_task(wait_for(last))
        future = loop.create_future()
        if chained == "results":
            future.set_result(last)
        elif chained == "callbacks":
            future.add_done_callback(last)
        else:
            context = contextvars.Context()
            context.run(held.set, last)
            future.add_done_callback(id, context=context)
        return future

    gc.disable()
    loop = new_loop()
    loop.call_exception_handler = id
    last = loop.create_future()
    first = weakref.ref(last)
    for _ in range(100_000):
        last = extend(last)
    run_one_turn(loop)
    loop.close()
    del last
    gc.collect()
    assert first() is None


@pytest.mark.aioev_only
@pytest.mark.skipif("t" in sys.abiflags, reason="its collector waits for the heap to grow")
@pytest.mark.parametrize("kind", KINDS)
async def test_collection_at_every_allocation(kind, tls):
    """From 3.12, the collector runs at the next bytecode instead."""
    loop, collections = asyncio.get_running_loop(), []

    def stir(phase, details):
        if phase == "start":
            collections.append(loop.call_soon(int))
            loop.call_later(1, int).cancel()

    gc.callbacks.append(stir)
    gc.set_threshold(1, 0, 0)
    near, far = await link(kind, tls, Party(), Party())
    near.transport.writelines([near.take(FLOOD // 50) for _ in range(50)])
    near.transport.close()
    values = await asyncio.gather(*(asyncio.sleep(n / 1e4, n) for n in range(10)))
    await both_lost(near, far)
    gc.callbacks.remove(stir)
    assert (len(far.received), values) == (near.sent, list(range(10)))
    assert collections


@since(3, 12)
@pytest.mark.aioev_only
async def test_buffer_whose_methods_close_the_socket_or_the_transport():
    class Buffer:
        def __init__(self, action):
            self.action = action

        def __buffer__(self, flags):
            self.action()
            return memoryview(bytearray(5))

    near, far = await link("tcp", None, Party(), Party())
    near.transport.writelines([b"", Buffer(near.transport.abort)])
    await both_lost(near, far)
    loop = asyncio.get_running_loop()
    for call in (loop.sock_sendall, loop.sock_recv_into):
        sock, peer = socket.socketpair()
        with peer, pytest.raises(OSError, match="Bad file descriptor"):
            await call(sock, Buffer(sock.close))


async def test_deep_recursion_inside_the_loop_is_an_exception():
    loop = asyncio.get_running_loop()

    def dive():
        handle = loop.call_soon(int)
        future = loop.create_future()
        future.add_done_callback(id)
        future.set_result(None)
        handle.cancel()
        dive()

    sys.setrecursionlimit(300)
    with pytest.raises(RecursionError):
        dive()
    await turns()
