"""A helper's coroutine must pass for a real one. The stock loop shows what a real one does."""

import asyncio
import gc
import inspect
import os
import subprocess
import sys
import threading
import types
import warnings
import weakref

import pytest


class Item:
    pass


def state(coroutine):
    return inspect.getcoroutinestate(coroutine).removeprefix("CORO_")


async def test_inspect_follows_its_life():
    queue = asyncio.Queue()
    unstarted, get = queue.get(), queue.get()
    assert inspect.iscoroutine(get) and asyncio.iscoroutine(get) and inspect.isawaitable(get)
    assert state(unstarted) == "CREATED"
    unstarted.close()
    get.send(None)
    assert state(get) == "SUSPENDED"
    assert get.cr_frame.f_code is get.cr_code is asyncio.Queue.get.__code__
    assert get.cr_await is not None
    assert repr(get).startswith("<coroutine object Queue.get at ")
    queue.put_nowait((1, 2))
    with pytest.raises(StopIteration) as stop:
        get.send(None)
    assert stop.value.value == (1, 2)
    assert (state(get), get.cr_frame, get.cr_await, get.__name__) == ("CLOSED", None, None, "get")
    with pytest.raises(RuntimeError, match="cannot reuse"):
        await get


async def test_it_can_be_a_task():
    task = asyncio.create_task(sleep := asyncio.sleep(60))
    await asyncio.sleep(0)
    assert task.get_coro() is sleep
    assert "coro=<sleep() running at" in repr(task)
    assert [frame.f_code.co_name for frame in task.get_stack()] == ["sleep"]
    with pytest.raises(RuntimeError, match="being awaited already"):
        await sleep
    task.cancel("why")
    with pytest.raises(asyncio.CancelledError, match="why"):
        await task


async def test_it_warns_only_if_never_awaited():
    with pytest.warns(RuntimeWarning, match="coroutine 'Lock.acquire' was never awaited"):
        asyncio.Lock().acquire()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        asyncio.sleep(1).close()
        sleep = asyncio.sleep(1)
        sleep.send(None)
        repr(sleep)
        del sleep
    assert not caught


@pytest.mark.parametrize("ending", ["close", "drop", "collect"])
async def test_an_abandoned_wait_leaves_the_line(ending):
    event = asyncio.Event()
    holder = [event.wait()]
    holder[0].send(None)
    assert len(event._waiters) == 1
    if ending == "close":
        holder[0].close()
    elif ending == "collect":
        holder.append(holder)
    del holder
    gc.collect(0)
    assert not event._waiters


@pytest.mark.filterwarnings("ignore:the .* signature of throw")
@pytest.mark.parametrize(
    ("args", "raised"),
    [
        ((KeyError,), KeyError),
        ((KeyError, "value", None), KeyError),
        ((StopIteration(),), StopIteration),
        ((42,), TypeError),
    ],
)
async def test_throw_takes_every_form(args, raised):
    event = asyncio.Event()
    wait = event.wait()
    wait.send(None)
    with pytest.raises(raised):
        wait.throw(*args)
    assert (state(wait), len(event._waiters)) == ("CLOSED", 0)


async def test_misuse_gets_the_usual_errors():
    sleep = asyncio.sleep(60)
    with pytest.raises(TypeError, match="non-None value"):
        sleep.send(1)
    sleep.close()
    sleep = asyncio.sleep(60)
    sleep.send(None)
    with pytest.raises(RuntimeError, match="await wasn't used with future"):
        sleep.send(None)
    with pytest.raises(KeyError):
        asyncio.sleep(60).throw(KeyError())
    with pytest.raises(TypeError, match="missing 1 required"):
        asyncio.sleep()
    with pytest.raises(TypeError, match="not supported between"):
        await asyncio.sleep("1")


async def test_it_cannot_be_entered_while_it_runs():
    class Meddler:
        def done(self):
            states.append(state(put))
            for action in (put.close, lambda: put.send(None), lambda: put.throw(KeyError())):
                with pytest.raises(ValueError, match="already executing"):
                    action()
            return True

        cancelled = bool

    states, queue = [], asyncio.Queue()
    queue._getters.append(Meddler())
    put = queue.put(1)
    await put
    assert states == ["RUNNING"]


async def test_generators_can_delegate_to_it():
    @types.coroutine
    def legacy():
        return (yield from asyncio.sleep(0, 1)), (yield from asyncio.sleep(1e-6, 2).__await__())

    assert await legacy() == (1, 2)


async def test_it_can_be_made_on_one_loop_and_run_on_another():
    assert await asyncio.to_thread(asyncio.run, asyncio.sleep(1e-6, "there")) == "there"


async def test_results_are_not_kept_alive():
    for held in (False, True, False):
        reference = weakref.ref(item := Item())
        if held:
            sleep = asyncio.sleep(0, item)
            await sleep
        else:
            await asyncio.sleep(0, item)
        del item
        assert reference() is None


async def test_a_stop_iteration_that_a_program_keeps_is_not_reused():
    def finish(value):
        queue.put_nowait(value)
        try:
            next(queue.get().__await__())
        except StopIteration as stop:
            return stop

    queue = asyncio.Queue()
    stops = [finish(value) for value in "abc"]
    assert [(stop.value, stop.args) for stop in stops] == [(value, (value,)) for value in "abc"]


@pytest.mark.aioev_only
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
async def test_a_long_chain_is_freed_without_deep_recursion():
    link = item = Item()
    for _ in range(20_000):
        link = asyncio.sleep(0, link)
        link.send(None)
    reference = weakref.ref(item)
    del item, link
    assert reference() is None


async def test_another_thread_can_look_at_running_tasks():
    async def work():
        while not finished.is_set():
            async with asyncio.TaskGroup() as group:
                group.create_task(asyncio.sleep(1e-6))

    def look():
        for _ in range(2000):
            link = task.get_coro()
            while hasattr(link, "cr_await"):
                names.add(link.cr_code.co_name)
                link = link.cr_await
        finished.set()

    finished, names = threading.Event(), set()
    task = asyncio.create_task(work())
    await asyncio.gather(asyncio.to_thread(look), task)
    assert "work" in names and names <= {"work", "__aenter__", "__aexit__", "_aexit"}


@pytest.mark.skipif(sys.version_info < (3, 14), reason="the await graph is new in 3.14")
async def test_the_await_graph_is_complete():
    async def leaf():
        await asyncio.sleep(0)
        graph = asyncio.capture_call_graph()
        stacks = []
        while graph.awaited_by:
            (graph,) = graph.awaited_by
            stacks.append([entry.frame.f_code.co_name for entry in graph.call_stack])
        return stacks

    async def middle():
        async with asyncio.TaskGroup() as group:
            task = group.create_task(leaf())
        assert not task._asyncio_awaited_by
        return task.result()

    (stacks,) = await asyncio.gather(middle())
    assert stacks == [["_aexit", "__aexit__", "middle"], ["test_the_await_graph_is_complete"]]


@pytest.mark.skipif(sys.version_info < (3, 14), reason="asyncio ps is new in 3.14")
async def test_asyncio_ps_lists_a_task_that_is_only_a_helper():
    def list_tasks():
        command = [sys.executable, "-m", "asyncio", "ps", str(os.getpid())]
        return subprocess.run(command, capture_output=True, text=True).stdout

    if "Task-" not in list_tasks():
        pytest.skip("this process may not be inspected")
    asyncio.create_task(asyncio.sleep(60), name="sleeper")
    await asyncio.sleep(0)
    assert "sleeper" in list_tasks()


async def test_a_forgotten_await_does_not_run_it():
    queue = asyncio.Queue()
    queue.put_nowait([1])
    get = queue.get()
    with pytest.raises(TypeError, match="not iterable"):
        list(get)
    assert await get == [1]


async def test_no_loop_is_running_in_a_forked_child():
    await asyncio.sleep(0)
    if (pid := os.fork()) == 0:
        try:
            asyncio.sleep(60).send(None)
        except RuntimeError:
            os._exit(7)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7
