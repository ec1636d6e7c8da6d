import asyncio
import contextvars
import multiprocessing
import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing

import pytest
from support.errors import fail
from support.loads import keep_busy_in_c
from support.versions import since
from support.waiting import until


@pytest.mark.parametrize("load", ["idle", "callbacks", "timers", "io"])
def test_other_threads_get_their_turn(new_loop, load, tcp_pair):
    near, _far = tcp_pair()
    naps = []

    def nap_then_stop():
        for _ in range(5):
            time.sleep(0.001)
            naps.append(loop.is_running())
        loop.call_soon_threadsafe(loop.stop)

    with closing(new_loop()) as loop:
        keep_busy_in_c(loop, load, near)
        thread = threading.Thread(target=nap_then_stop)
        loop.call_soon(thread.start)
        loop.run_forever()
        thread.join()
    assert naps == [True] * 5


async def test_calls_from_many_threads_all_arrive_in_each_threads_order():
    loop = asyncio.get_running_loop()
    received = [[] for _ in range(4)]

    def send(inbox):
        for number in range(3000):
            loop.call_soon_threadsafe(inbox.append, number)

    await asyncio.gather(*(asyncio.to_thread(send, inbox) for inbox in received))
    assert received == [list(range(3000))] * 4


def test_calls_from_a_thread_while_the_loop_closes_end_in_an_exception(new_loop):
    def pester(loop, started):
        with pytest.raises(RuntimeError, match="Event loop is closed"):
            while True:
                loop.call_soon_threadsafe(int)
                started.set()

    for _ in range(5):
        loop, started = new_loop(), threading.Event()
        thread = threading.Thread(target=pester, args=(loop, started))
        thread.start()
        started.wait()
        loop.close()
        thread.join()


@since(3, 14)
async def test_cancelling_from_a_thread_waits_for_the_running_callback():
    loop, order, running = asyncio.get_running_loop(), [], threading.Event()

    def callback():
        running.set()
        time.sleep(0.03)
        order.append("callback ended")

    def schedule_and_cancel():
        handle = loop.call_soon_threadsafe(callback)
        running.wait()
        handle.cancel()
        order.append("cancel returned")

    await asyncio.to_thread(schedule_and_cancel)
    assert order == ["callback ended", "cancel returned"]


async def test_run_coroutine_threadsafe():
    loop, parked = asyncio.get_running_loop(), []

    async def park():
        parked.append(asyncio.current_task())
        await asyncio.Event().wait()

    def submit(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop)

    assert await asyncio.to_thread(lambda: submit(asyncio.sleep(0.001, 5)).result()) == 5
    outside = await asyncio.to_thread(submit, park())
    await until(lambda: parked)
    await asyncio.to_thread(outside.cancel)
    await until(parked[0].cancelled)


def test_loops_in_several_threads_keep_their_tasks_apart(new_loop):
    together = threading.Barrier(3)

    async def child():
        me = asyncio.current_task()
        for _ in range(100):
            await asyncio.sleep(0)
            assert asyncio.current_task() is me

    async def main():
        children = [asyncio.create_task(child()) for _ in range(10)]
        together.wait()
        count = len(asyncio.all_tasks())
        together.wait()
        await asyncio.gather(*children)
        return count

    def run(_):
        with asyncio.Runner(loop_factory=new_loop) as runner:
            return runner.run(main())

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run, range(3))) == [11] * 3


async def test_default_executor_returns_results_and_exceptions():
    loop = asyncio.get_running_loop()
    assert await loop.run_in_executor(None, divmod, 7, 2) == (3, 1)
    assert await loop.run_in_executor(None, threading.get_ident) != threading.get_ident()
    with pytest.raises(KeyError, match="in a thread"):
        await loop.run_in_executor(None, fail, KeyError("in a thread"))


async def test_to_thread_carries_the_context():
    user = contextvars.ContextVar("user")
    user.set("ada")
    assert await asyncio.to_thread(user.get) == "ada"


async def test_cancelling_a_queued_job_keeps_it_from_running():
    loop, gate, ran = asyncio.get_running_loop(), threading.Event(), []
    with ThreadPoolExecutor(1) as pool:
        first = loop.run_in_executor(pool, gate.wait)
        loop.run_in_executor(pool, ran.append, "second").cancel()
        await asyncio.sleep(0)
        gate.set()
        await first
    assert ran == []


async def test_default_executor_can_be_replaced_and_shut_down():
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(thread_name_prefix="mine"))
    worker = await loop.run_in_executor(None, threading.current_thread)
    assert worker.name.startswith("mine")
    await loop.shutdown_default_executor()
    assert not worker.is_alive()
    with pytest.raises(RuntimeError, match="Executor shutdown has been called"):
        loop.run_in_executor(None, print)


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
async def test_process_pool(start_method):
    loop = asyncio.get_running_loop()
    with ProcessPoolExecutor(1, multiprocessing.get_context(start_method)) as pool:
        assert await loop.run_in_executor(pool, os.getppid) == os.getpid()
        with pytest.raises(ZeroDivisionError):
            await loop.run_in_executor(pool, divmod, 1, 0)


def test_no_wakeup_from_another_thread_is_lost(new_loop):
    loop = new_loop()
    runner = threading.Thread(target=loop.run_forever, daemon=True)
    runner.start()
    answered = threading.Semaphore(0)
    for turn in range(1000):
        loop.call_soon_threadsafe(answered.release)
        assert answered.acquire(timeout=2), f"wakeup {turn} was lost"
    loop.call_soon_threadsafe(loop.stop)
    runner.join()
    loop.close()
