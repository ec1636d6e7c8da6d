import asyncio
import contextvars
import gc
import sys
import weakref

import pytest
from support.errors import fail, take_only
from support.waiting import turns


def state_of(future):
    return future.done(), future.cancelled()


async def test_pending(new_future):
    future = new_future()
    assert asyncio.isfuture(future)
    assert future.get_loop() is asyncio.get_running_loop()
    assert state_of(future) == (False, False)
    assert repr(future) == "<Future pending>"
    with pytest.raises(asyncio.InvalidStateError, match=r"^Result is not (set|ready)\.$"):
        future.result()
    with pytest.raises(asyncio.InvalidStateError, match=r"^Exception is not set\.$"):
        future.exception()


async def test_any_object_can_be_the_result(new_future):
    for value in (None, (), (1, 2), StopIteration(3), KeyError(), new_future()):
        future = new_future()
        asyncio.get_running_loop().call_soon(future.set_result, value)
        assert await future is value
        assert await future is value
        assert future.result() is value
        assert (*state_of(future), future.exception()) == (True, False, None)
    assert repr(future) == "<Future finished result=<Future pending>>"


async def test_exception(new_future):
    future, from_class, error = new_future(), new_future(), KeyError("stored")
    future.set_exception(error)
    from_class.set_exception(ValueError)
    assert state_of(future) == (True, False)
    assert repr(future) == "<Future finished exception=KeyError('stored')>"
    with pytest.raises(KeyError) as caught:
        await future
    assert caught.value is error is future.exception()
    assert type(from_class.exception()) is ValueError


async def test_cancellation(new_future):
    silent, explained = new_future(), new_future()
    assert (silent.cancel(), explained.cancel(msg="why")) == (True, True)
    assert state_of(silent) == (True, True)
    assert repr(silent) == "<Future cancelled>"
    for future, args in ((silent, ()), (explained, ("why",))):
        for ask in (future.result, future.exception, future.__await__().__next__):
            with pytest.raises(asyncio.CancelledError) as caught:
                ask()
            assert caught.value.args == args


async def test_a_future_is_settled_once(new_future):
    for method in ("set_result", "set_exception", "cancel"):
        future = new_future()
        getattr(future, method)(KeyError())
        before = repr(future)
        for again in (future.set_result, future.set_exception):
            with pytest.raises(asyncio.InvalidStateError):
                again(ValueError())
        assert future.cancel() is False
        assert repr(future) == before


async def test_callbacks_are_scheduled_in_order_and_never_called_at_once(new_future):
    for count in (1, 2, 3, 20):
        future, calls = new_future(), []
        for number in range(count):
            future.add_done_callback(lambda done, n=number, log=calls: log.append((n, done)))
        future.set_result(None)
        future.add_done_callback(calls.append)
        assert calls == []
        await asyncio.sleep(0)
        assert calls == [*((number, future) for number in range(count)), future]


async def test_removing_callbacks_counts_them_and_keeps_the_order_of_the_rest(new_future):
    future, calls, removed = new_future(), [], []
    assert future.remove_done_callback(removed.append) == 0
    future.add_done_callback(removed.append)
    future.add_done_callback(lambda _: calls.append("first"))
    future.add_done_callback(removed.append)
    assert future.remove_done_callback(removed.append) == 2
    future.add_done_callback(lambda _: calls.append("second"))
    future.cancel()
    await turns()
    assert (calls, removed) == (["first", "second"], [])


async def test_callback_contexts(new_future):
    owner, given, seen = contextvars.ContextVar("owner"), contextvars.Context(), []
    future = new_future()
    given.run(owner.set, "given")
    owner.set("adder")
    future.add_done_callback(lambda _: seen.append(owner.get()))
    future.add_done_callback(lambda _: seen.append(owner.get()), context=given)
    owner.set("setter")
    future.set_result(None)
    await turns()
    assert seen == ["adder", "given"]


async def test_failing_callback_is_reported_and_the_next_one_runs(new_future, loop_errors):
    future, error, calls = new_future(), KeyError(), []
    future.add_done_callback(lambda _: fail(error))
    future.add_done_callback(calls.append)
    future.set_result(None)
    await turns()
    report = take_only(loop_errors)
    assert (report["exception"], calls) == (error, [future])
    assert report["message"].startswith("Exception in callback ")
    assert isinstance(report["handle"], asyncio.Handle)


async def test_await_protocol_driven_by_hand(new_future):
    future = new_future()
    waiting, thrown, closed = iter(future), future.__await__(), future.__await__()
    for step in (waiting.__next__, lambda: thrown.send(None)):
        assert step() is future
        assert future._asyncio_future_blocking is True
        future._asyncio_future_blocking = False
    with pytest.raises(KeyError):
        thrown.throw(KeyError())
    closed.close()
    future.set_result((1, 2))
    with pytest.raises(StopIteration) as stop:
        next(waiting)
    assert stop.value.value == (1, 2)


async def test_resuming_an_await_too_early_is_an_error(new_future):
    waiting = new_future().__await__()
    next(waiting)
    with pytest.raises(RuntimeError, match=r"^await wasn't used with future$"):
        next(waiting)


async def test_exception_that_nobody_asked_for_is_reported(new_future, loop_errors):
    unread, read, error = new_future(), new_future(), KeyError()
    unread.set_exception(error)
    read.set_exception(ValueError())
    read.exception()
    del unread, read
    report = take_only(loop_errors)
    assert report["message"] == "Future exception was never retrieved"
    assert report["exception"] is error is report["future"].exception()


async def test_cycles_through_a_future_are_collected(new_future):
    by_result, by_callback, by_attribute = futures = [new_future() for _ in range(3)]
    by_result.set_result(by_result)
    by_callback.add_done_callback(by_callback.set_result)
    by_attribute.me = by_attribute
    refs = list(map(weakref.ref, futures))
    del by_result, by_callback, by_attribute, futures
    gc.collect()
    assert [ref() for ref in refs] == [None] * 3


async def test_long_chain_of_futures_is_freed_without_exhausting_the_stack():
    loop = asyncio.get_running_loop()
    head = loop.create_future()
    tail = weakref.ref(head)
    for _ in range(100_000):
        link = loop.create_future()
        link.set_result([head])
        head = link
    del head, link
    assert tail() is None


async def test_what_cannot_be_an_exception(classes):
    with pytest.raises(TypeError, match="invalid exception object"):
        classes.Future().set_exception("text")
    future = classes.Future()
    try:
        future.set_exception(StopIteration())
    except TypeError as refusal:
        assert sys.version_info < (3, 13)
        assert "StopIteration interacts badly with generators" in str(refusal)
    else:
        assert isinstance(future.exception(), RuntimeError)
        assert isinstance(future.exception().__cause__, StopIteration)


async def test_bad_calls_are_refused(classes):
    future = classes.Future()
    for attempt in (
        lambda: classes.Future(asyncio.get_running_loop()),
        lambda: classes.Future(colour="red"),
        future.set_result,
        lambda: future.set_result(1, 2),
        future.add_done_callback,
        lambda: future.add_done_callback(print, None),
        lambda: future.add_done_callback(print, colour="red"),
        lambda: future.cancel(1, 2),
    ):
        with pytest.raises(TypeError):
            attempt()
    assert repr(future) == "<Future pending>"


def test_future_that_was_never_initialised(classes):
    future = classes.Future.__new__(classes.Future)
    assert state_of(future) == (False, False)
    for attempt in (
        lambda: future.set_result(1),
        lambda: future.add_done_callback(print),
        lambda: next(iter(future)),
        future.cancel,
        future.get_loop,
    ):
        with pytest.raises(RuntimeError):
            attempt()


async def test_methods_of_the_stock_class_work_on_it(classes):
    future, calls = classes.Future(), []
    asyncio.Future.add_done_callback(future, calls.append)
    asyncio.Future.set_result(future, "shared state")
    assert await future == asyncio.Future.result(future) == "shared state"
    await turns()
    assert calls == [future]


def test_classes_are_generic(classes):
    assert classes.Future[int].__origin__ is classes.Future
    assert classes.Task[int].__origin__ is classes.Task


async def test_await_gives_each_future_its_own_result(new_future):
    stops = []
    for value in range(5):
        future = new_future()
        future.set_result([value])
        assert await future == [value]
        with pytest.raises(StopIteration) as stop:
            next(future.__await__())
        stops.append(stop.value)
    assert [(stop.value, stop.args) for stop in stops] == [([n], ([n],)) for n in range(5)]


async def test_await_does_not_keep_the_result_alive(new_future):
    future = new_future()
    future.set_result(asyncio.Event())
    ref = weakref.ref(await future)
    del future
    assert ref() is None


@pytest.mark.parametrize("disturbance", ["listing", "debug", "override", "base class"])
@pytest.mark.parametrize("is_task", [False, True], ids=["future", "task"])
async def test_callbacks_context_is_a_real_one_wherever_it_shows(disturbance, is_task):
    loop, owner, seen = asyncio.get_running_loop(), contextvars.ContextVar("owner"), []
    future = loop.create_task(turns(3)) if is_task else loop.create_future()
    owner.set("adder")
    future.add_done_callback(lambda _: seen.append(owner.get()))
    owner.set("setter")
    contexts, call_soon = [], loop.call_soon

    def spy(*args, context=None):
        contexts.append(context)
        return call_soon(*args, context=context)

    if disturbance == "listing":
        contexts.append(future._callbacks[0][1])
    elif disturbance == "override":
        loop.call_soon = spy
    loop.set_debug(disturbance == "debug")
    if not is_task:
        (asyncio.Future if disturbance == "base class" else type(future)).set_result(future, None)
    await turns()
    assert seen == ["adder"]
    assert all(type(context) is contextvars.Context for context in contexts)


@pytest.mark.parametrize("settle", [gc.collect, gc.freeze])
async def test_cycle_through_the_stop_iteration_of_an_await_is_collected(settle):
    """A program drives a future by hand, and the result keeps the exception that carried it."""
    loop = asyncio.get_running_loop()

    class Result:
        pass

    def drive(result):
        future = loop.create_future()
        future.set_result(result)
        try:
            next(future.__await__())
        except StopIteration as stop:
            result.stop = stop
        return weakref.ref(result)

    earlier = loop.create_future()
    earlier.set_result(1)
    await earlier
    settle()
    result = drive(Result())
    gc.collect()
    assert result() is None
