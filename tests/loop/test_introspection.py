"""Private names that debuggers, tracers and test tools read and change."""

import asyncio
import contextvars
import inspect
import time
from unittest import mock

import pytest
from aiodebug import log_slow_callbacks
from support.sockets import unix_pair
from support.waiting import turns, until


async def test_asking_whether_the_loop_is_reentrant_gets_a_no():
    assert not getattr(asyncio.get_running_loop(), "_nest_patched", False)


async def test_getmembers_of_the_loop():
    assert "call_soon" in dict(inspect.getmembers(asyncio.get_running_loop()))


def test_debugger_that_patches_any_base_event_loop_leaves_it_working(new_loop):
    """As PyCharm's asyncio console does. Loops that fail its one check are left alone."""
    loop = new_loop()

    def call_soon(self, callback, *args, context=None):
        self._ready.append(handle := asyncio.Handle(callback, args, self, context))
        return handle

    if isinstance(loop, asyncio.BaseEventLoop):
        type(loop).call_soon = call_soon
    assert loop.run_until_complete(asyncio.sleep(0, "ran")) == "ran"


async def test_loop_can_be_the_spec_of_a_mock():
    assert callable(mock.create_autospec(asyncio.get_running_loop()).call_soon)


async def test_reading_the_queues_shows_the_work_and_changes_nothing():
    loop, order = asyncio.get_running_loop(), []
    now = loop.time()
    timers = [loop.call_at(now - delay, order.append, -delay) for delay in (1, 3, 2)]
    loop.call_soon(order.append, "first")
    loop.call_soon(order.append, "second")
    task = loop.create_task(asyncio.sleep(0))
    assert [handle._args for handle in loop._ready] == [("first",), ("second",), ()]
    assert loop._ready[-1]._callback.__self__ is task
    assert [handle._args for handle in loop._ready.copy()] == [("first",), ("second",), ()]
    assert len(loop._scheduled) == 3 and loop._scheduled[0] is timers[1]
    await task
    assert order == ["first", "second", -3, -2, -1]


@pytest.mark.parametrize("schedule", ["call_soon", "call_later"])
async def test_callback_and_arguments_of_a_queued_handle_can_be_replaced(schedule):
    loop, calls = asyncio.get_running_loop(), []
    delay = [0] if schedule == "call_later" else []
    first, second, third = (getattr(loop, schedule)(*delay, print, n) for n in range(3))
    third.cancel()
    first._callback = second._callback = third._callback = calls.append
    second._args = ("replaced",)
    await turns()
    assert sorted(calls, key=str) == [0, "replaced"]


async def test_replaced_handle_run_sees_every_kind_of_work_even_if_already_queued():
    loop, (near, far), owners = asyncio.get_running_loop(), unix_pair(), []
    reader, writer = await asyncio.open_connection(sock=near)
    reading, mine, run = loop.create_task(reader.read(1)), [], asyncio.Handle._run

    def spy(handle):
        owners.append(getattr(handle._callback, "__self__", None))
        assert "Handle" in repr(handle)
        return run(handle)

    loop.call_soon(mine.append, "soon")
    loop.call_later(0, mine.append, "later")
    loop.call_soon(far.send, b"x")
    with mock.patch.object(asyncio.Handle, "_run", spy):
        assert await reading == b"x"
    writer.close()
    assert [owners.count(each) for each in (mine, reading, writer.transport)] == [2, 2, 1]


async def test_aiodebug_names_the_slow_task():
    reports = []
    log_slow_callbacks.enable(0.01, lambda name, seconds: reports.append(name))

    async def hog():
        time.sleep(0.02)

    await asyncio.create_task(hog())
    assert any("hog" in report for report in reports)


@pytest.mark.parametrize("name", ["call_at", "_run_once"])
async def test_timers_keep_their_order_while_a_patch_comes_and_goes(name):
    loop, order = asyncio.get_running_loop(), []
    start, original = loop.time() + 0.01, getattr(asyncio.BaseEventLoop, name)

    def add_timers(*ranks):
        timers = [loop.call_at(start + rank * 1e-3, order.append, rank) for rank in ranks]
        timers[-1].cancel()

    with mock.patch.object(loop, "time", return_value=start - 1):
        add_timers(0, 5, 6)
        with mock.patch.object(asyncio.BaseEventLoop, name, autospec=True) as spy:
            spy.side_effect = original
            await turns(2)
            add_timers(4, 1, 7)
            await turns(2)
        add_timers(2, 3, 8)
    await until(lambda: len(order) == 6)
    assert spy.called and order == [0, 1, 2, 3, 4, 5]


async def test_cancelled_timers_do_not_pile_up_under_a_turn_in_python():
    loop, original = asyncio.get_running_loop(), asyncio.BaseEventLoop._run_once
    loop.call_later(100, print)
    with mock.patch.object(asyncio.BaseEventLoop, "_run_once", lambda self: original(self)):
        for _ in range(500):
            timer = loop.call_later(3600, print)
            await turns(1)
            timer.cancel()
        assert len(loop._scheduled) < 250


async def test_replaced_select_can_skip_the_wait():
    """As looptime does."""
    loop = asyncio.get_running_loop()
    select, clock = loop._selector.select, [0.0]

    def skip(timeout):
        clock[0] += timeout
        return select(0)

    loop.time = lambda: clock[0]
    with mock.patch.object(loop._selector, "select", skip):
        await asyncio.sleep(3600)
    assert clock == [3600]


async def test_handle_may_get_another_context_even_as_it_runs():
    loop, colour, seen = asyncio.get_running_loop(), contextvars.ContextVar("colour"), []
    context = contextvars.Context()
    context.run(colour.set, "red")

    def callback():
        handle._context = contextvars.Context()
        seen.append(colour.get())

    handle = loop.call_soon(callback)
    handle._context = context
    del context
    loop.call_soon(seen.append, "marked as cancelled")._cancelled = True
    await turns()
    assert seen == ["red"]


async def test_waiting_task_wakes_through_a_later_patch_and_the_base_method():
    async def wait():
        return await future

    future, call_soon = asyncio.get_running_loop().create_future(), asyncio.BaseEventLoop.call_soon
    task = asyncio.create_task(wait())
    await turns()
    with mock.patch.object(
        asyncio.BaseEventLoop, "call_soon", autospec=True, side_effect=call_soon
    ):
        asyncio.Future.set_result(future, 1)
    assert await task == 1
