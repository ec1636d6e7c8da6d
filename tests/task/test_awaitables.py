import asyncio
import collections.abc
import concurrent.futures
import contextvars
import types
from contextlib import closing

import pytest
from support.waiting import turns


async def wait_on(awaitable):
    return await awaitable


@types.coroutine
def yield_raw(value):
    yield value


async def test_any_task_awaits_any_future(new_task, new_future):
    succeeding, failing, cancelled, abandoned = futures = [new_future() for _ in range(4)]
    tasks = [new_task(wait_on(future)) for future in futures]
    await asyncio.sleep(0)
    succeeding.set_result("value")
    failing.set_exception(error := KeyError())
    cancelled.cancel("by the future")
    tasks[3].cancel("by the task")
    assert abandoned.cancelled()
    assert not any(task.done() for task in tasks)
    await asyncio.sleep(0)
    assert (tasks[0].result(), tasks[1].exception()) == ("value", error)
    for task, reason in zip(tasks[2:], ("by the future", "by the task"), strict=True):
        with pytest.raises(asyncio.CancelledError, match=reason):
            task.result()


async def test_tasks_of_different_kinds_await_each_other(new_task, classes):
    inner = classes.Task(asyncio.sleep(0.001, "through"))
    assert await classes.Task(wait_on(new_task(wait_on(inner)))) == "through"


async def test_waiters_and_callbacks_are_woken_in_the_order_they_came(new_task):
    future, order = asyncio.get_running_loop().create_future(), []

    async def waiter(name):
        await future
        order.append(name)

    new_task(waiter("first"))
    await asyncio.sleep(0)
    future.add_done_callback(lambda _: order.append("callback"))
    asyncio.Task(waiter("stock"))
    new_task(waiter("last"))
    await asyncio.sleep(0)
    future.set_result(None)
    await asyncio.sleep(0)
    assert order == ["first", "callback", "stock", "last"]


async def test_bare_yield_lets_the_loop_run_once(new_task):
    loop, order = asyncio.get_running_loop(), []

    class Pause:
        def __await__(self):
            loop.call_soon(order.append, "this turn")
            loop.call_soon(loop.call_soon, order.append, "next turn")
            sent = yield
            order.append("resumed")
            return "result", sent

    assert await new_task(wait_on(Pause())) == ("result", None)
    assert order == ["this turn", "resumed", "next turn"]


async def test_await_method_delegates_results_exceptions_and_cancellation(new_task):
    class Proxy:
        def __init__(self, target):
            self.target = target

        def __await__(self):
            try:
                return "got", (yield from self.target.__await__())
            except (KeyError, asyncio.CancelledError) as error:
                return "caught", type(error)

    failing, parked = (asyncio.get_running_loop().create_future() for _ in range(2))
    targets = (asyncio.sleep(0.001, 1), new_task(asyncio.sleep(0, 2)), failing, parked)
    tasks = [new_task(wait_on(Proxy(target))) for target in targets]
    await asyncio.sleep(0)
    failing.set_exception(KeyError())
    tasks[-1].cancel()
    assert await asyncio.gather(*tasks) == [
        ("got", 1),
        ("got", 2),
        ("caught", KeyError),
        ("caught", asyncio.CancelledError),
    ]


async def test_plain_iterators_and_generator_based_coroutines(new_task):
    class Ticks:
        def __await__(self):
            return iter([None] * 3)

    @types.coroutine
    def old_style():
        return (yield from asyncio.create_task(asyncio.sleep(0, "old")))

    assert await new_task(wait_on(Ticks())) is None
    assert await new_task(wait_on(old_style())) == "old"


async def test_coroutine_written_as_a_class(new_task):
    class Countdown(collections.abc.Coroutine):
        left = 3

        def send(self, value):
            assert value is None
            self.left -= 1
            if not self.left:
                raise StopIteration(("lift", "off"))

        def throw(self, error):
            raise StopIteration(type(error))

        def __await__(self):
            raise AssertionError("a task calls send()")

    assert await new_task(Countdown()) == ("lift", "off")
    task = new_task(Countdown())
    task.cancel()
    assert await task is asyncio.CancelledError


async def test_future_that_is_one_only_by_duck_typing(new_task):
    class Duck:
        _asyncio_future_blocking = False

        def get_loop(self):
            return asyncio.get_running_loop()

        def add_done_callback(self, callback, *, context):
            assert isinstance(context, contextvars.Context)
            assert self._asyncio_future_blocking is False
            self.get_loop().call_soon(callback, self, context=context)

        def result(self):
            return "quack"

        def __await__(self):
            self._asyncio_future_blocking = True
            yield self
            return self.result()

    assert await new_task(wait_on(Duck())) == "quack"


async def test_wrapped_concurrent_future(new_task):
    source = concurrent.futures.Future()
    task = new_task(wait_on(asyncio.wrap_future(source)))
    await asyncio.to_thread(source.set_result, "from a thread")
    assert await task == "from a thread"


async def complaint_about(new_task, make_awaitable):
    """The RuntimeError thrown into a task that awaits this, and the task's repr at the time."""

    async def victim():
        with pytest.raises(RuntimeError) as caught:
            await make_awaitable()
        await asyncio.sleep(0)  # it may carry on
        return str(caught.value)

    task = new_task(victim(), name="victim")
    await asyncio.sleep(0)
    described = repr(task)
    await asyncio.wait([task])
    return task.result(), described


async def test_yielding_a_value(new_task):
    for value in (42, "text", False, ()):
        message, _ = await complaint_about(new_task, lambda value=value: yield_raw(value))
        assert message == f"Task got bad yield: {value!r}"


async def test_yielding_a_future_without_awaiting_it(new_task, classes):
    message, task = await complaint_about(new_task, lambda: yield_raw(classes.Future()))
    assert message == f"yield was used instead of yield from in task {task} with <Future pending>"


async def test_yielding_a_generator(new_task):
    generator = (item for item in ())
    message, task = await complaint_about(new_task, lambda: yield_raw(generator))
    assert message == (
        f"yield was used instead of yield from for generator in task {task} with {generator!r}"
    )


async def test_awaiting_itself(new_task):
    message, task = await complaint_about(new_task, asyncio.current_task)
    assert message == f"Task cannot await on itself: {task}"


async def test_awaiting_a_future_of_another_loop(new_task, new_loop):
    with closing(new_loop()) as other:
        message, task = await complaint_about(new_task, other.create_future)
    assert message == f"Task {task} got Future <Future pending> attached to a different loop"


async def test_methods_of_a_future_subclass_are_honoured(new_task, classes):
    calls = []

    class Watched(classes.Future):
        def add_done_callback(self, callback, *, context=None):
            calls.append("add_done_callback")
            super().add_done_callback(callback, context=context)

        def cancel(self, msg=None):
            calls.append(f"cancel {msg}")
            self.set_result("instead")
            return True

        def result(self):
            calls.append("result")
            return super().result()

    task = new_task(wait_on(Watched()))
    await turns()
    task.cancel("please")
    assert await task == "instead"
    assert calls == ["add_done_callback", "cancel please", "result"]


async def test_cancel_of_a_task_subclass_is_honoured(new_task, classes):
    class Unstoppable(classes.Task):
        def __init__(self, coro, label):
            super().__init__(coro)
            self.label = label

        def cancel(self, msg=None):
            self.label = msg
            return False

    inner = Unstoppable(turns(), "untouched")
    outer = new_task(wait_on(inner))
    await asyncio.sleep(0)
    outer.cancel("asked")
    await asyncio.wait([outer])
    assert (inner.label, inner.result(), outer.cancelled()) == ("asked", None, True)


async def test_cancel_replaced_on_one_future_is_honoured(new_task):
    future, calls = asyncio.get_running_loop().create_future(), []
    future.cancel = lambda msg=None: calls.append(msg)
    task = new_task(wait_on(future))
    await asyncio.sleep(0)
    task.cancel("intercepted")
    assert (calls, future.done()) == (["intercepted"], False)
    future.set_result(None)
    await asyncio.wait([task])
    assert task.cancelled()


async def test_patch_on_the_class_of_gathers_future_is_honoured():
    gathering, calls = asyncio.gather(asyncio.sleep(0, 1)), []

    def add_done_callback(self, callback, *, context):
        calls.append(self)
        asyncio.Future.add_done_callback(self, callback, context=context)

    type(gathering).add_done_callback = add_done_callback
    assert (await gathering, calls) == ([1], [gathering])


@pytest.mark.parametrize("wrap_call_soon", [False, True])
async def test_chain_that_comes_to_wait_for_a_stock_future(wrap_call_soon):
    loop = asyncio.get_running_loop()
    first, last = loop.create_future(), asyncio.Future()

    async def innermost():
        await first
        return await last

    async def add_one(task):
        return await task + 1

    task = loop.create_task(innermost())
    for _ in range(50_000):
        task = loop.create_task(add_one(task))
    await turns()
    first.set_result(None)
    await turns()
    if wrap_call_soon:
        call_soon = loop.call_soon
        loop.call_soon = lambda callback, *args, context=None: call_soon(
            lambda: callback(*args), context=context
        )
    last.set_result(0)
    assert await task == 50_000
