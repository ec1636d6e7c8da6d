import asyncio
import contextvars
import gc
import io
import logging
import re
import sys
import traceback
import weakref
from contextlib import closing

import pytest
from support.errors import take_only
from support.versions import is_before, since
from support.waiting import turns

colour = contextvars.ContextVar("colour", default="none")


async def wait_on(awaitable):
    return await awaitable


async def raise_soon(error):
    await asyncio.sleep(0)
    raise error


async def test_task_starts_on_the_next_turn_and_is_current_only_while_it_runs(new_task):
    loop, seen = asyncio.get_running_loop(), []

    async def look():
        seen.append(asyncio.current_task())
        return 1, 2

    coroutine = look()
    task = new_task(coroutine)
    loop.call_soon(lambda: seen.append(asyncio.current_task()))
    assert (seen, task.get_loop(), task.get_coro()) == ([], loop, coroutine)
    assert task in asyncio.all_tasks()
    assert await task == (1, 2)
    assert seen == [task, None]
    assert task not in asyncio.all_tasks()


async def test_exception_keeps_its_traceback(new_task):
    task = new_task(wait_on(raise_soon(error := KeyError())))
    await asyncio.wait([task])
    assert task.exception() is error
    names = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
    assert names == ["wait_on", "raise_soon"]
    assert [frame.f_code.co_name for frame in task.get_stack()] in (names, [])


async def test_unusual_exceptions(new_task):
    class Unusual(BaseException):
        pass

    tasks = [new_task(raise_soon(e)) for e in (Unusual(), StopIteration(), asyncio.CancelledError)]
    await asyncio.wait(tasks)
    assert isinstance(tasks[0].exception(), Unusual)
    assert str(tasks[1].exception()) == "coroutine raised StopIteration"
    assert tasks[2].cancelled()


async def test_only_a_coroutine_makes_a_task_and_only_it_decides_the_outcome(new_task):
    for wrong in (asyncio.sleep, None, asyncio.Future()):
        with pytest.raises(TypeError, match="a coroutine was expected, got "):
            new_task(wrong)
    task = new_task(asyncio.sleep(0, "own"))
    with pytest.raises(RuntimeError, match="Task does not support set_result operation"):
        task.set_result(1)
    with pytest.raises(RuntimeError, match="Task does not support set_exception operation"):
        task.set_exception(KeyError())
    assert await task == "own"
    with pytest.raises(RuntimeError, match="cannot reuse already awaited coroutine"):
        await new_task(task.get_coro())


async def test_names(new_task):
    tasks = [new_task(turns(1), name=name) for name in (None, None, "given", 42)]
    first, second, *chosen = (task.get_name() for task in tasks)
    assert int(second.removeprefix("Task-")) == int(first.removeprefix("Task-")) + 1
    assert chosen == ["given", "42"]
    tasks[0].set_name(7)
    assert tasks[0].get_name() == "7"
    await asyncio.gather(*tasks)


async def test_contexts(new_task):
    async def repaint():
        inherited = colour.get()
        colour.set("task")
        await asyncio.sleep(0)
        await asyncio.sleep(0.001)
        return inherited, colour.get()

    given = contextvars.Context()
    colour.set("parent")
    copying, sharing = new_task(repaint()), new_task(repaint(), context=given)
    colour.set("later")
    assert await copying == ("parent", "task")
    assert await sharing == ("none", "task")
    assert (colour.get(), given[colour]) == ("later", "task")
    if sys.version_info >= (3, 12):
        assert sharing.get_context() is given


async def test_reprs_and_stacks(new_task):
    def plain(task):
        return re.sub(r" at \S+:\d+", "", repr(task))

    gate = asyncio.get_running_loop().create_future()
    task = new_task(wait_on(gate), name="job")
    assert plain(task) == "<Task pending name='job' coro=<wait_on() running>>"
    await asyncio.sleep(0)
    assert plain(task) == (
        "<Task pending name='job' coro=<wait_on() running>"
        " wait_for=<Future pending cb=[Task.task_wakeup()]>>"
    )
    task.print_stack(file=(text := io.StringIO()))
    assert "in wait_on\n    return await awaitable" in text.getvalue()
    gate.set_result(5)
    await task
    assert plain(task) == "<Task finished name='job' coro=<wait_on() done, defined> result=5>"
    task = new_task(turns(), name="job")
    task.cancel()
    assert plain(task) == "<Task cancelling name='job' coro=<turns() running>>"
    await asyncio.wait([task])
    assert plain(task) == "<Task cancelled name='job' coro=<turns() done, defined>>"


async def test_waiting_task_shows_as_a_callback_that_can_be_taken_off_and_called(new_task):
    gate = asyncio.get_running_loop().create_future()
    task = new_task(wait_on(gate))
    await asyncio.sleep(0)
    [(wakeup, context)] = gate._callbacks
    assert gate.remove_done_callback(wakeup) == 1
    gate.set_result("by hand")
    await turns()
    assert not task.done()
    asyncio.get_running_loop().call_soon(wakeup, gate, context=context)
    assert await task == "by hand"


async def test_exception_that_nobody_asked_for_is_reported(new_task, loop_errors):
    new_task(raise_soon(KeyError("unread")), name="careless")
    await turns()
    gc.collect()
    report = take_only(loop_errors)
    assert report["message"] == "Task exception was never retrieved"
    assert report["exception"].args == ("unread",)
    assert report["future"].get_name() == "careless"


async def test_pending_task_that_is_dropped_is_reported_and_unwound(new_task, loop_errors):
    log = []

    async def forever():
        try:
            await asyncio.get_running_loop().create_future()
        finally:
            log.append("unwound")

    new_task(forever())
    new_task(forever())._log_destroy_pending = False
    await turns()
    gc.collect()
    assert take_only(loop_errors)["message"] == "Task was destroyed but it is pending!"
    assert log == ["unwound"] * 2
    gc.collect()  # the report brought its task back to life


async def test_task_that_is_ready_or_asleep_needs_no_other_owner(new_task):
    refs = [weakref.ref(new_task(work)) for work in (turns(5), asyncio.sleep(1000))]
    for _ in range(3):
        gc.collect()
        await asyncio.sleep(0)
    assert refs[1]().cancel()
    await refs[0]()


async def test_finished_task_is_freed_without_the_collector(new_task):
    gc.disable()
    task = new_task(asyncio.sleep(0.001, {"payload"}))
    refs = [weakref.ref(task), weakref.ref(await task)]
    del task
    await turns()
    assert [ref() for ref in refs] == [None, None]


def test_closing_the_loop_under_a_pending_task_is_logged(run_script):
    done = run_script("""
        import asyncio

        loop = new_loop()
        loop.create_task(asyncio.sleep(1000), name="left behind")
        loop.run_until_complete(asyncio.sleep(0))
        loop.close()
    """)
    assert done.returncode == 0
    assert done.stderr.startswith(
        "Task was destroyed but it is pending!\ntask: <Task pending name='left behind'"
    )


def test_task_can_be_made_for_a_loop_that_is_not_running(new_loop, classes):
    with closing(new_loop()) as loop:
        task = classes.Task(asyncio.sleep(0, "later"), loop=loop)
        assert asyncio.all_tasks(loop) == {task}
        assert loop.run_until_complete(task) == "later"


async def test_long_chain_of_tasks():
    gate = head = asyncio.get_running_loop().create_future()
    for _ in range(5000):
        head = asyncio.create_task(wait_on(head))
    await asyncio.sleep(0)
    gate.set_result("passed along")
    assert await head == "passed along"


async def test_task_factory_can_be_set_read_and_removed(classes):
    loop, calls = asyncio.get_running_loop(), []

    def factory(loop, coro, **options):
        calls.append((loop, options.get("context")))
        return classes.Task(coro, loop=loop, **options)

    assert loop.get_task_factory() is None
    with pytest.raises(TypeError, match="task factory must be a callable or None"):
        loop.set_task_factory(42)
    loop.set_task_factory(factory)
    assert loop.get_task_factory() is factory
    context = contextvars.Context()
    task = asyncio.create_task(turns(), name="named", context=context)
    assert (type(task), task.get_name()) == (classes.Task, "named")
    await asyncio.gather(task, turns())
    loop.set_task_factory(None)
    await asyncio.create_task(turns())
    assert calls == [(loop, context), (loop, None)]


@since(3, 12)
async def test_eager_task_runs_at_once_until_it_has_to_wait(classes):
    loop, parent, seen = asyncio.get_running_loop(), asyncio.current_task(), []

    async def work():
        me = asyncio.current_task()
        seen.append((me, me in asyncio.all_tasks(), colour.get()))
        colour.set("child")
        await asyncio.sleep(0)
        return colour.get()

    colour.set("parent")
    task = classes.Task(work(), loop=loop, eager_start=True)
    assert seen == [(task, True, "parent")]
    assert (asyncio.current_task(), colour.get()) == (parent, "parent")
    assert asyncio.all_tasks() == {parent, task}
    assert await task == "child"


@since(3, 12)
async def test_eager_tasks_nest_and_keep_their_failures(classes):
    loop = asyncio.get_running_loop()
    loop.set_task_factory(asyncio.create_eager_task_factory(classes.Task))

    async def descend(depth):
        if not depth:
            raise KeyError("bottom")
        me, child = asyncio.current_task(), asyncio.create_task(descend(depth - 1))
        assert asyncio.current_task() is me
        await child

    task = asyncio.create_task(descend(5))
    loop.set_task_factory(None)
    assert type(task) is classes.Task
    assert task.exception().args == ("bottom",)
    assert asyncio.all_tasks() == {asyncio.current_task()}


@since(3, 12)
def test_eager_start_waits_for_a_loop_that_is_not_running(new_loop, classes):
    async def instant():
        return "done"

    with closing(new_loop()) as loop:
        task = classes.Task(instant(), loop=loop, eager_start=True)
        assert not task.done()
        assert loop.run_until_complete(task) == "done"


@since(3, 14)
async def test_call_graph_follows_every_waiter_and_forgets_them(new_task):
    gate = asyncio.get_running_loop().create_future()
    waiters = {new_task(wait_on(gate)) for _ in range(3)}
    await asyncio.sleep(0)
    assert {graph.future for graph in asyncio.capture_call_graph(gate).awaited_by} == waiters
    gate.set_result(None)
    await asyncio.wait(waiters)
    assert not asyncio.capture_call_graph(gate).awaited_by


async def whoami():
    return asyncio.current_task()


async def test_asyncio_recognises_the_loops_tasks():
    loop = asyncio.get_running_loop()
    task = loop.create_task(whoami())
    assert isinstance(task, asyncio.Task)
    assert isinstance(loop.create_future(), asyncio.Future)
    assert asyncio.all_tasks() == {asyncio.current_task(), task}
    task.trace_id = 17  # tracers label tasks, and key weak dictionaries on them
    labels = weakref.WeakKeyDictionary({task: "label"})
    async with asyncio.timeout(1):
        seen = await task
    assert (seen, seen.trace_id, labels[seen]) == (task, 17, "label")
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_private_state_that_cancel_scopes_read():
    gate = asyncio.get_running_loop().create_future()

    async def parked():
        await gate

    task = asyncio.create_task(parked())
    assert (task._fut_waiter, task._must_cancel) == (None, False)
    await asyncio.sleep(0)
    assert task._fut_waiter is gate
    gate.set_result(None)
    task.cancel("too late for the gate")
    assert task._must_cancel is True
    with pytest.raises(asyncio.CancelledError, match="too late for the gate"):
        await task


async def test_task_factory_may_wrap_coroutines_in_stock_tasks():
    loop = asyncio.get_running_loop()
    var = contextvars.ContextVar("var")
    context = contextvars.Context()
    context.run(var.set, "given")

    def factory(loop, coro, **kwargs):
        async def traced():
            return "traced", await coro

        return asyncio.Task(traced(), loop=loop, **kwargs)

    async def work():
        await asyncio.sleep(0.001)
        return asyncio.current_task().get_name(), var.get()

    loop.set_task_factory(factory)
    task = loop.create_task(work(), name="job", context=context)
    loop.set_task_factory(None)
    assert await task == ("traced", ("job", "given"))


@since(3, 14)
async def test_create_task_accepts_eager_start():
    me = asyncio.current_task()
    task = asyncio.create_task(whoami(), eager_start=True)
    assert task.done() and task.result() is task
    assert asyncio.current_task() is me


@since(3, 12)
@pytest.mark.stock_bug("get_coro() crashes", good_from="3.12.15")
async def test_eager_task_that_finished_at_once_can_be_inspected():
    asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
    task = asyncio.create_task(whoami())
    assert task.result() is task
    assert task.get_coro() is None
    assert task.get_stack() == []
    assert "finished" in repr(task)


@pytest.mark.skipif(is_before("3.11.3"), reason="asyncio.timeout() ignores earlier cancellations")
async def test_timeout_works_during_cleanup_of_a_cancelled_task():
    log = []

    async def work():
        try:
            await asyncio.sleep(5)
        finally:
            try:
                async with asyncio.timeout(0.005):
                    await asyncio.sleep(5)
            except TimeoutError:
                log.append(asyncio.current_task().cancelling())

    task = asyncio.create_task(work())
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() and log == [1]


async def test_traceback_does_not_grow_with_each_await():
    async def fail():
        raise KeyError("shared failure")

    task = asyncio.create_task(fail())
    await asyncio.wait([task])
    depths = []
    for _ in range(6):
        try:
            await task
        except KeyError as exc:
            depths.append(len(traceback.extract_tb(exc.__traceback__)))
    assert len(depths) == 6 and max(depths) == depths[0]


async def test_callback_list_changes_while_one_is_being_removed():
    future = asyncio.get_running_loop().create_future()
    calls = []

    def listener(_):
        calls.append("listener")

    class Unsubscribes:
        def __eq__(self, other):
            future.remove_done_callback(listener)
            return False

    for _ in range(20):
        future.add_done_callback(listener)
    future.remove_done_callback(Unsubscribes())
    future.add_done_callback(lambda done: calls.append(done.result()))
    future.set_result("last")
    await asyncio.sleep(0)
    assert calls == ["last"]


async def test_abandoned_pending_task_is_collected_and_reported(loop_errors):
    async def forever():
        await asyncio.get_running_loop().create_future()

    asyncio.create_task(forever(), name="abandoned")
    await asyncio.sleep(0.001)
    gc.collect()
    [report] = loop_errors
    loop_errors.clear()
    assert report["message"] == "Task was destroyed but it is pending!"
    # The handler kept the task, which brought it back to life: it must be whole.
    assert report["task"].get_name() == "abandoned"
    assert "forever" in repr(report["task"])
    ref = weakref.ref(report.pop("task"))
    gc.collect()
    assert ref() is None
    assert asyncio.all_tasks() == {asyncio.current_task()}


@since(3, 14)
async def test_call_graph_names_the_waiting_task():
    async def leaf():
        await asyncio.sleep(0)
        return asyncio.capture_call_graph()

    task = asyncio.create_task(leaf())
    graph = await task
    assert graph.future is task
    assert [waiter.future for waiter in graph.awaited_by] == [asyncio.current_task()]


@since(3, 14)
@pytest.mark.stock_bug("it logs the task as destroyed while pending", good_from="3.15.0")
async def test_failed_eager_start_leaves_no_pending_task_behind():
    """If a log handler keeps the report, the dead task stays listed and the runner never ends."""
    me, records = asyncio.current_task(), []
    asyncio.get_running_loop().set_exception_handler(None)
    logging.getLogger("asyncio").handle = lambda record: records.append(record.getMessage())
    with pytest.raises(RuntimeError):
        asyncio.create_task(asyncio.sleep(0), context=me.get_context(), eager_start=True)
    await asyncio.sleep(0.01)
    assert asyncio.current_task() is me and records == []


@pytest.mark.aioev_only
async def test_second_await_keeps_the_traceback():
    """As CPython does from python/cpython#154791."""

    async def culprit():
        raise KeyError

    task = asyncio.create_task(culprit())
    for _ in range(3):
        with pytest.raises(KeyError) as caught:
            await task
        assert [entry.name for entry in caught.traceback][1:] == ["culprit"]
