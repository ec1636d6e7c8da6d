import asyncio
import gc
import os
import sys
import threading
import warnings
import weakref
from contextlib import closing

import pytest
from support.errors import fail
from support.waiting import run_one_turn


def test_states_of_a_loop(new_loop):
    loop, seen = new_loop(), []
    assert isinstance(loop, asyncio.AbstractEventLoop)
    assert repr(loop).endswith(" running=False closed=False debug=False>")
    loop.call_soon(lambda: seen.extend([loop.is_running(), asyncio.get_running_loop()]))
    run_one_turn(loop)
    assert seen == [True, loop]
    assert (loop.is_running(), loop.is_closed()) == (False, False)
    with pytest.raises(RuntimeError, match="no running event loop"):
        asyncio.get_running_loop()
    loop.close()
    loop.close()
    assert loop.is_closed() is True
    assert repr(loop).endswith(" running=False closed=True debug=False>")


def test_every_method_of_the_abstract_loop_is_implemented(new_loop):
    abstract = {n: f for n, f in vars(asyncio.AbstractEventLoop).items() if not n.startswith("_")}
    with closing(new_loop()) as loop:
        assert len(abstract) > 50
        assert [name for name in abstract if getattr(type(loop), name) is abstract[name]] == []


def test_stop_finishes_the_turn_and_keeps_later_work_for_the_next_run(new_loop):
    order = []
    with closing(new_loop()) as loop:
        loop.call_soon(loop.stop)
        loop.call_soon(order.append, "same turn")
        loop.call_soon(loop.call_soon, order.append, "next run")
        loop.run_forever()
        assert order == ["same turn"]
        loop.call_later(0.005, loop.stop)
        loop.run_forever()
        assert order == ["same turn", "next run"]


def test_stop_before_running_does_not_wait_for_timers(new_loop):
    with closing(new_loop()) as loop:
        timer = loop.call_later(1000, print)
        run_one_turn(loop)
        assert not timer.cancelled()


def test_run_until_complete_takes_any_awaitable(new_loop):
    class Awaitable:
        def __await__(self):
            yield
            return "awaitable"

    with closing(new_loop()) as loop:
        future = loop.create_future()
        loop.call_soon(future.set_result, "future")
        assert loop.run_until_complete(future) == "future"
        assert loop.run_until_complete(future) == "future"
        assert loop.run_until_complete(Awaitable()) == "awaitable"
        assert loop.run_until_complete(asyncio.sleep(0, "coroutine")) == "coroutine"
        with pytest.raises(TypeError, match="a coroutine or an awaitable is required"):
            loop.run_until_complete("text")


def test_run_until_complete_that_is_stopped_early(new_loop):
    with closing(new_loop()) as loop:
        future = loop.create_future()
        loop.call_soon(loop.stop)
        with pytest.raises(RuntimeError, match="Event loop stopped before Future completed"):
            loop.run_until_complete(future)
        future.set_result(None)
        assert loop.run_until_complete(asyncio.sleep(0.002, "not stopped")) == "not stopped"


@pytest.mark.stock_bug(
    "a refused run_forever cleans up after the real one", good_from="3.11.0 3.12.0 3.13.16"
)
async def test_running_loop_cannot_be_run_or_closed(new_loop):
    loop = asyncio.get_running_loop()
    with pytest.raises(RuntimeError, match="This event loop is already running"):
        loop.run_forever()
    with pytest.raises(RuntimeError, match="This event loop is already running"):
        await asyncio.to_thread(loop.run_forever)
    with pytest.raises(RuntimeError, match="Cannot close a running event loop"):
        loop.close()
    with closing(new_loop()) as other, pytest.raises(RuntimeError, match="another loop is running"):
        other.run_forever()


def test_closed_loop_refuses_work(new_loop, tcp_pair):
    near, _far = tcp_pair()
    loop, coroutine = new_loop(), asyncio.sleep(0)
    future, timer = loop.create_future(), loop.call_later(1000, print)
    future.add_done_callback(print)
    loop.add_reader(near, print)
    loop.close()
    for attempt in (
        loop.run_forever,
        lambda: loop.call_soon(print),
        lambda: loop.call_soon_threadsafe(print),
        lambda: loop.call_later(1, print),
        lambda: loop.call_at(1, print),
        lambda: loop.create_task(coroutine),
        lambda: loop.add_reader(near, print),
        lambda: loop.add_writer(near, print),
        lambda: loop.run_in_executor(None, print),
        lambda: future.set_result(None),
    ):
        with pytest.raises(RuntimeError, match="Event loop is closed"):
            attempt()
    coroutine.close()
    timer.cancel()
    assert (loop.remove_reader(near), loop.remove_writer(near)) == (False, False)
    assert loop.time() > 0


def test_close_releases_pending_work_and_descriptors(new_loop, tcp_pair):
    near, _far = tcp_pair()
    new_loop().close()  # whatever is set up once per process
    before = os.listdir("/proc/self/fd")
    loop, payloads = new_loop(), [set(), set(), set()]
    loop.call_soon(print, payloads[0])
    loop.call_later(1000, print, payloads[1])
    loop.add_reader(near, print, payloads[2])
    refs = [weakref.ref(payload) for payload in payloads]
    del payloads
    loop.close()
    assert [ref() for ref in refs] == [None] * 3
    assert os.listdir("/proc/self/fd") == before


def test_descriptors_of_a_loop_are_not_inherited(new_loop):
    before = set(os.listdir("/proc/self/fd"))
    with closing(new_loop()) as loop:
        run_one_turn(loop)
        opened = [
            int(name)
            for name in os.listdir("/proc/self/fd")
            if name not in before and os.path.exists(f"/proc/self/fd/{name}")
        ]
        assert opened
        assert not any(map(os.get_inheritable, opened))


@pytest.mark.parametrize("exit_class", [KeyboardInterrupt, SystemExit])
def test_exit_from_a_callback_leaves_the_rest_of_the_turn_for_the_next_run(new_loop, exit_class):
    order = []
    with closing(new_loop()) as loop:
        loop.call_soon(fail, exit_class())
        loop.call_soon(order.append, "queued")
        loop.call_later(0, order.append, "timer")
        with pytest.raises(exit_class):
            loop.run_forever()
        assert (order, loop.is_running()) == ([], False)
        run_one_turn(loop)
        assert order == ["queued", "timer"]


@pytest.mark.parametrize("exit_class", [KeyboardInterrupt, SystemExit])
def test_exit_from_a_task_ends_the_run_and_is_the_tasks_exception(new_loop, exit_class):
    async def leave():
        raise exit_class

    with closing(new_loop()) as loop:
        task = loop.create_task(leave())
        with pytest.raises(exit_class):
            loop.run_forever()
        assert isinstance(task.exception(), exit_class)
        assert asyncio.current_task(loop) is None
        assert loop.run_until_complete(asyncio.sleep(0, "usable")) == "usable"


def test_loop_may_move_between_threads(new_loop):
    threads = []

    async def visit():
        await asyncio.sleep(0.001)
        threads.append(threading.current_thread())

    with closing(new_loop()) as loop:
        task = loop.create_task(visit())
        run_one_turn(loop)
        thread = threading.Thread(target=loop.run_until_complete, args=(task,))
        thread.start()
        thread.join()
        loop.run_until_complete(visit())
    assert threads == [thread, threading.main_thread()]


def test_async_generator_hooks_are_restored_after_a_run(new_loop):
    before, during = sys.get_asyncgen_hooks(), []
    with closing(new_loop()) as loop:
        loop.call_soon(lambda: during.extend(sys.get_asyncgen_hooks()))
        run_one_turn(loop)
    assert len(during) == 2 and all(map(callable, during))
    assert sys.get_asyncgen_hooks() == before


def test_forked_child_runs_a_loop_of_its_own_and_leaves_the_parents_intact(new_loop, tcp_pair):
    near, far = tcp_pair()
    with closing(new_loop()) as loop:
        receiving = loop.create_task(loop.sock_recv(near, 16))
        loop.run_until_complete(asyncio.sleep(0.001))
        pid = os.fork()
        if pid == 0:
            status = 1
            try:
                with asyncio.Runner(loop_factory=new_loop) as runner:
                    status = runner.run(asyncio.sleep(0.001, 7))
            finally:
                os._exit(status)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7
        far.send(b"still watched")
        assert loop.run_until_complete(receiving) == b"still watched"


def test_interpreter_exits_cleanly_with_a_loop_still_running_in_a_daemon_thread(run_script):
    done = run_script("""
        import asyncio, threading

        async def spin():
            started.set()
            while True:
                await asyncio.sleep(0)

        started, loop = threading.Event(), new_loop()
        task = loop.create_task(spin())
        threading.Thread(target=loop.run_forever, daemon=True).start()
        started.wait()
    """)
    assert done.returncode == 0, done.stderr


def test_forgotten_loop_warns_and_releases_its_descriptors(new_loop):
    new_loop().close()  # whatever is set up once per process
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        loop = new_loop()
        loop.run_until_complete(asyncio.sleep(0))
        ref = weakref.ref(loop)
        del loop
        gc.collect()
    assert any(
        w.category is ResourceWarning and "unclosed event loop" in str(w.message) for w in caught
    )
    caught.clear()  # the warning refers to the loop
    gc.collect()
    assert ref() is None
    assert len(os.listdir("/proc/self/fd")) == before
