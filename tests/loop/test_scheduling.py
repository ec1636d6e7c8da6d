import asyncio
import contextvars
import functools
import gc
import sys
import weakref
from contextlib import closing

import pytest
from support.errors import fail, take_only
from support.versions import since
from support.waiting import run_one_turn, turns, until

colour = contextvars.ContextVar("colour", default="none")

SCHEDULERS = {
    "call_soon": lambda loop: loop.call_soon,
    "call_soon_threadsafe": lambda loop: loop.call_soon_threadsafe,
    "call_later": lambda loop: functools.partial(loop.call_later, 0),
    "call_at": lambda loop: functools.partial(loop.call_at, loop.time()),
}


@pytest.fixture(params=SCHEDULERS)
def schedule(request):
    """Each way to have the running loop call something as soon as it can."""
    scheduler = SCHEDULERS[request.param]
    return lambda *args, **kwargs: scheduler(asyncio.get_running_loop())(*args, **kwargs)


def shown(argument):
    """From 3.13, only debug mode shows the arguments of a callback."""
    return repr(argument) if sys.version_info < (3, 13) else ""


class Payload:
    def method(self, *args):
        pass


async def test_arguments_arrive_whatever_their_number(schedule):
    calls = []
    expected = [tuple(range(count)) for count in (0, 1, 2, 3, 9, 300)] + [((1, 2),), (None,)]
    for args in expected:
        schedule(lambda *got: calls.append(got), *args)
        assert len(calls) == expected.index(args)
        await turns(3)
    assert calls == expected


async def test_cancelled_handle_never_runs(schedule):
    calls = []
    handle = schedule(calls.append, "ran")
    assert isinstance(handle, asyncio.Handle)
    assert handle.cancelled() is False
    assert handle.cancel() is None
    handle.cancel()
    await turns()
    assert handle.cancelled() is True
    assert calls == []


async def test_callback_may_cancel_its_own_handle(schedule):
    seen = []

    def callback(payload):
        handle.cancel()
        gc.collect()
        seen.append(type(payload))

    handle = schedule(callback, Payload())
    await turns()
    assert seen == [Payload]
    assert handle.cancelled()


async def test_callback_may_cancel_a_handle_of_the_same_turn(schedule):
    calls = []
    schedule(lambda: victim.cancel())
    victim = schedule(calls.append, "victim")
    schedule(calls.append, "bystander")
    await turns()
    assert calls == ["bystander"]


async def test_callback_and_arguments_are_released_after_the_call(schedule):
    owner, argument = Payload(), Payload()
    refs = [weakref.ref(owner), weakref.ref(argument)]
    handle = weakref.ref(schedule(owner.method, argument))
    del owner, argument
    await turns()
    assert [ref() for ref in (*refs, handle)] == [None] * 3


async def test_cycle_through_a_handle_is_collected(schedule):
    owner = Payload()
    owner.handle = schedule(owner.method)
    ref = weakref.ref(owner)
    del owner
    await turns()
    gc.collect()
    assert ref() is None


async def test_callback_runs_in_a_copy_of_the_schedulers_context(schedule):
    seen = []
    colour.set("red")
    schedule(lambda: (seen.append(colour.get()), colour.set("leak")))
    schedule(lambda: seen.append(colour.get()), context=None)
    colour.set("green")
    await turns()
    assert (seen, colour.get()) == (["red", "red"], "green")


async def test_callback_runs_in_the_given_context(schedule):
    context = contextvars.Context()
    handle = schedule(colour.set, "blue", context=context)
    await turns()
    assert context[colour] == "blue"
    if sys.version_info >= (3, 12):
        assert handle.get_context() is context


@pytest.mark.parametrize("error", [ValueError("bad"), asyncio.CancelledError(), GeneratorExit()])
async def test_failing_callback_is_reported_and_the_loop_goes_on(schedule, error, loop_errors):
    calls = []
    handle = schedule(fail, error)
    schedule(calls.append, "next")
    await turns()
    report = take_only(loop_errors)
    assert report.keys() == {"message", "exception", "handle"}
    assert report["message"].startswith(f"Exception in callback fail({shown(error)}) at ")
    assert (report["exception"], report["handle"]) == (error, handle)
    assert calls == ["next"]


async def test_bad_calls_are_refused(schedule):
    with pytest.raises(TypeError):
        schedule()
    with pytest.raises(TypeError):
        schedule(print, colour="red")


async def test_something_that_cannot_be_called_is_reported_when_it_is_due(loop_errors):
    asyncio.get_running_loop().call_soon(42)
    await turns()
    assert str(take_only(loop_errors)["exception"]) == "'int' object is not callable"


async def test_parameters_may_be_given_by_name():
    loop, calls = asyncio.get_running_loop(), []
    loop.call_soon(callback=lambda: calls.append("soon"))
    loop.call_soon_threadsafe(callback=lambda: calls.append("threadsafe"))
    loop.call_at(when=0, callback=lambda: calls.append("at"))
    loop.call_later(delay=0, callback=lambda: calls.append("later"))
    await loop.create_task(coro=turns())
    assert calls == ["soon", "threadsafe", "at", "later"]


async def test_callbacks_keep_their_order_while_the_queue_grows():
    loop, order = asyncio.get_running_loop(), []

    def branch(number):
        order.append(number)
        for child in (2 * number, 2 * number + 1):
            if child < 5000:
                loop.call_soon(branch, child)

    loop.call_soon(branch, 1)
    await turns(20)
    assert order == list(range(1, 5000))


async def test_callbacks_task_steps_and_future_callbacks_share_one_queue():
    loop, order = asyncio.get_running_loop(), []

    async def step():
        order.append("task")

    future = loop.create_future()
    future.add_done_callback(lambda _: order.append("future"))
    loop.call_soon(order.append, "first")
    loop.create_task(step())
    loop.call_soon_threadsafe(order.append, "threadsafe")
    future.set_result(None)
    loop.call_soon(order.append, "last")
    await asyncio.sleep(0)
    assert order == ["first", "task", "threadsafe", "future", "last"]


def test_a_turn_runs_what_was_queued_then_io_then_timers(new_loop, tcp_pair):
    near, _far = tcp_pair()
    order = []
    with closing(new_loop()) as loop:
        loop.call_later(-1, order.append, "timer")
        loop.add_writer(near, order.append, "io")
        loop.call_soon(loop.call_soon, order.append, "next turn")
        loop.call_soon(order.append, "queued")
        run_one_turn(loop)
        assert order == ["queued", "io", "timer"]
        run_one_turn(loop)
        assert order[3:] == ["next turn", "io"]


async def test_timers_fire_in_the_order_of_their_deadlines():
    loop, fired = asyncio.get_running_loop(), []
    start = loop.time()
    ranks = [number * 389 % 1000 for number in range(1000)]
    handles = {rank: loop.call_at(start + rank * 1e-5, fired.append, rank) for rank in ranks}
    for rank in ranks:
        if rank % 3:
            handles[rank].cancel()
    await until(lambda: 999 in fired)
    assert fired == list(range(0, 1000, 3))


@pytest.mark.aioev_only
async def test_timers_with_one_deadline_fire_in_the_order_they_were_set():
    loop, fired = asyncio.get_running_loop(), []
    when = loop.time()
    for number in range(50):
        loop.call_at(when, fired.append, number)
    await turns()
    assert fired == list(range(50))


async def test_cancelled_timers_do_not_pile_up():
    loop = asyncio.get_running_loop()
    loop.call_later(1000, print)
    handles = [loop.call_later(2000 + number, print) for number in range(1000)]
    refs = [weakref.ref(handle) for handle in handles]
    while handles:
        handles.pop().cancel()
    await turns()
    assert sum(ref() is not None for ref in refs) <= 100


async def test_timer_handles_compare_by_deadline():
    loop = asyncio.get_running_loop()
    when = loop.time() + 100
    early, twin, late = (loop.call_at(at, print) for at in (when, when, when + 1))
    assert (early.when(), late.when()) == (when, when + 1)
    assert early < late and early <= late and late > early and late >= early
    assert early == twin and hash(early) == hash(twin)
    assert early != late and early != when
    with pytest.raises(TypeError):
        sorted([early, when])
    twin.cancel()
    assert early != twin
    assert twin.when() == when


@pytest.mark.parametrize(("method", "name"), [("call_later", "delay"), ("call_at", "when")])
async def test_timer_needs_a_number(method, name):
    with pytest.raises(TypeError, match=f"^{name} (must not|cannot) be None$"):
        getattr(asyncio.get_running_loop(), method)(None, print)
    with pytest.raises(TypeError):
        asyncio.get_running_loop().call_later("1", print)


async def test_handle_reprs():
    loop = asyncio.get_running_loop()
    soon, timer = loop.call_soon(len, "abc"), loop.call_at(1e9, len, "abc")
    assert repr(soon) == f"<Handle len({shown('abc')})>"
    assert repr(timer) == f"<TimerHandle when=1000000000.0 len({shown('abc')})>"
    soon.cancel()
    timer.cancel()
    assert repr(soon) == "<Handle cancelled>"
    assert repr(timer) == "<TimerHandle cancelled when=1000000000.0>"


async def test_busy_ready_queue_starves_neither_timers_nor_io(tcp_pair):
    near, far = tcp_pair()
    loop, seen = asyncio.get_running_loop(), set()
    loop.call_later(0.005, seen.add, "timer")
    loop.call_later(0.005, far.send, b"x")
    loop.add_reader(near, seen.add, "io")
    while seen != {"timer", "io"}:
        await asyncio.sleep(0)
    assert loop.remove_reader(near)


@since(3, 12)
async def test_exception_handler_runs_in_the_failing_callbacks_context():
    loop, seen = asyncio.get_running_loop(), []
    loop.set_exception_handler(lambda *_: seen.append(colour.get()))
    context = contextvars.Context()
    context.run(colour.set, "purple")
    loop.call_soon(fail, KeyError(), context=context)
    await turns()
    assert seen == ["purple"]


async def test_default_exception_handler_logs(caplog):
    loop, error = asyncio.get_running_loop(), KeyError("logged")
    loop.set_exception_handler(None)
    loop.call_soon(fail, error)
    await turns()
    [record] = caplog.records
    assert (record.name, record.levelname, record.exc_info[1]) == ("asyncio", "ERROR", error)
    assert f"\nhandle: <Handle fail({shown(error)})" in record.message


async def test_failing_exception_handler_is_logged(caplog):
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(lambda *_: 1 / 0)
    loop.call_soon(fail, KeyError())
    await turns()
    [record] = caplog.records
    assert record.message.startswith("Unhandled error in exception handler")
    assert record.exc_info[0] is ZeroDivisionError


async def test_burst_mixes_kept_dropped_and_weakly_held_handles(schedule):
    calls, kept, weak = [], {}, {}
    for number in range(60):
        colour.set(number)
        args = range(number % 4)
        handle = schedule(lambda *got: calls.append((colour.get(), got)), *args)
        if number % 5 == 0:
            kept[number] = handle
        elif number % 7 == 0:
            weak[number] = weakref.ref(handle)
        del handle
    assert len({*map(id, kept.values()), *(id(ref()) for ref in weak.values())}) == 19
    kept[10].cancel()
    weak[14]().cancel()
    await turns()
    assert calls == [(n, tuple(range(n % 4))) for n in range(60) if n not in (10, 14)]


async def test_failure_of_a_dropped_handle_is_reported_in_its_context(schedule):
    def paint_and_fail(error):
        colour.set(colour.get() + " and blue")
        raise error

    reports, error = [], ValueError("bad")
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(lambda _, report: reports.append((report, colour.get())))
    colour.set("red")
    schedule(paint_and_fail, error)
    schedule(int)
    await turns()
    report, seen = take_only(reports)
    assert report["exception"] is error
    assert f"paint_and_fail({shown(error)}) at " in report["message"]
    assert report["handle"]._context[colour] == "red and blue"
    assert seen == ("red and blue" if sys.version_info >= (3, 12) else "none")


async def test_waiting_callback_keeps_only_the_values_that_it_can_see(schedule):
    seen, visible, replaced = [], Payload(), Payload()
    refs = [weakref.ref(visible), weakref.ref(replaced)]
    colour.set(replaced)
    colour.set(visible)
    schedule(lambda: seen.append(type(colour.get())))
    schedule(int)
    colour.set("later")
    del visible, replaced
    assert [ref() is None for ref in refs] == [False, True]
    await turns()
    assert (seen, refs[0]()) == ([Payload], None)
