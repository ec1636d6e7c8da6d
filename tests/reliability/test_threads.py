"""One loop per thread, with calls across threads. Without the GIL they truly run at once."""

import asyncio
import collections
import contextlib
import functools
import gc
import sys
import sysconfig
import threading
import time

import pytest
from reliability.links import Party, both_lost, link

pytestmark = [pytest.mark.aioev_only, pytest.mark.time_limit(90)]

LOOPS = 3


@pytest.fixture
def running_loops(new_loop):
    """Start them inside the test's own process, with a thread that calls `meddle(loop)` on each."""

    @contextlib.contextmanager
    def start(meddle=lambda loop: None):
        sys.setswitchinterval(1e-4)
        loops, errors, finished = [new_loop() for _ in range(LOOPS)], [], threading.Event()

        def keep_meddling():
            while not finished.wait(0.0002):
                for loop in loops:
                    meddle(loop)

        threads = [threading.Thread(target=keep_meddling, daemon=True)]
        for loop in loops:
            loop.set_exception_handler(lambda _, context: errors.append(context))
            threads.append(threading.Thread(target=loop.run_forever, daemon=True))
        for thread in threads:
            thread.start()
        yield loops
        finished.set()
        for loop in loops:
            loop.call_soon_threadsafe(loop.stop)
        for thread in threads:
            thread.join()
        for loop in loops:
            loop.close()
        assert not errors

    return start


def on_each(loops, make_coroutine):
    started = [asyncio.run_coroutine_threadsafe(make_coroutine(loop), loop) for loop in loops]
    return [each.result() for each in started]


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="there is a GIL")
def test_the_gil_stays_off(run_script):
    result = run_script("import aioev, sys; aioev.accelerate(); print(sys._is_gil_enabled())")
    assert (result.stdout, result.stderr) == ("False\n", "")


def test_calls_between_all_loops_run_once_and_in_order(running_loops):
    received = collections.defaultdict(list)

    async def send_to_all(own):
        for number in range(3000):
            for loop in loops:
                loop.call_soon_threadsafe(received[own, loop].append, number)
            if number % 50 == 0:
                await asyncio.sleep(0)

    with running_loops(lambda loop: loop.stats()) as loops:
        received.update({(one, other): [] for one in loops for other in loops})
        on_each(loops, send_to_all)
    assert list(received.values()) == [list(range(3000))] * LOOPS**2


def test_no_wake_up_is_missed_by_a_loop_about_to_sleep(running_loops):
    def pass_on(hops):
        if hops == 0:
            finished.set()
        else:
            loops[hops % LOOPS].call_soon_threadsafe(pass_on, hops - 1)

    finished = threading.Event()
    with running_loops() as loops:
        pass_on(5000)
        finished.wait()
    assert sum(loop.stats().callbacks for loop in loops) >= 5000


@pytest.mark.parametrize("accelerated", [False, True])
def test_tasks_are_inspected_from_another_thread_as_they_come_and_go(running_loops, accelerated):
    def inspect(loop):
        for task in asyncio.all_tasks(loop):
            assert task.get_loop() is loop
            task.get_name(), task.done(), task._fut_waiter, task._callbacks
            seen.add(loop)

    async def child(number):
        await asyncio.sleep(1e-6 * (number % 2))
        return number

    async def churn(loop):
        rounds = 0
        while rounds < 100 or loop not in seen:
            doomed = loop.create_task(asyncio.sleep(100))
            assert await asyncio.gather(*map(child, range(20))) == list(range(20))
            doomed.cancel()
            rounds += 1
        await asyncio.wait([doomed])
        return asyncio.all_tasks() == {asyncio.current_task()}

    if accelerated:
        sys.modules["aioev"].accelerate()
    seen = set()
    with running_loops(inspect) as loops:
        assert on_each(loops, churn) == [True] * LOOPS


def test_tasks_that_end_in_one_thread_are_freed_in_another(running_loops):
    async def hand_over(loop):
        for _ in range(1500):
            finished.append(loop.create_task(asyncio.sleep(0)))
            await asyncio.sleep(0)
        await asyncio.sleep(0.001)
        return len(asyncio.all_tasks())

    finished = collections.deque()
    with running_loops(lambda loop: (finished.clear(), gc.collect(0))) as loops:
        assert on_each(loops, hand_over) == [1] * LOOPS


def test_handle_cancelled_from_another_thread_runs_whole_or_not_at_all(running_loops):
    def record(number, payload):
        assert payload == [number]
        ran.append(number)

    ran = []
    with running_loops() as (loop, *_):
        for number in range(5000):
            handle = loop.call_soon_threadsafe(record, number, [number])
            if number % 2:
                handle.cancel()
    assert ran == sorted(set(ran))
    assert set(ran) >= set(range(0, 5000, 2))


def test_coroutines_are_started_and_cancelled_across_loops(running_loops):
    async def ask_the_next(own):
        other = loops[(loops.index(own) + 1) % LOOPS]
        start = functools.partial(asyncio.run_coroutine_threadsafe, loop=other)
        for number in range(300):
            doomed = start(asyncio.sleep(100))
            assert await asyncio.wrap_future(start(asyncio.sleep(0, number))) == number
            doomed.cancel()

    async def count_tasks(loop):
        await asyncio.sleep(0.001)
        return len(asyncio.all_tasks())

    with running_loops() as loops:
        on_each(loops, ask_the_next)
        assert on_each(loops, count_tasks) == [1] * LOOPS


def test_each_loop_moves_its_own_bytes(running_loops, tls):
    async def exchange(loop):
        for kind in ("tcp", "tls", "pipe", "tls through python") * 3:
            near, far = await link(kind, tls, Party(), Party())
            transports.append(near.transport)
            for _ in range(20):
                near.send(20_000)
                await asyncio.sleep(0)
            near.transport.close()
            await both_lost(near, far)
            assert len(far.received) == near.sent

    def look(loop):
        for transport in transports[-LOOPS:]:
            repr(transport), transport.get_write_buffer_size(), transport.get_extra_info("peername")

    transports = []
    with running_loops(look) as loops:
        on_each(loops, exchange)


def test_loop_is_closed_while_other_threads_call_it(new_loop):
    def call_until_closed(loop):
        with pytest.raises(RuntimeError, match="Event loop is closed"):
            while True:
                loop.call_soon_threadsafe(int)
                if loop.stats().queue_length > 100:  # Let the loop catch up.
                    time.sleep(1e-4)

    sys.setswitchinterval(1e-4)
    for _ in range(10):
        loop = new_loop()
        threads = [threading.Thread(target=call_until_closed, args=(loop,)) for _ in range(2)]
        for thread in threads:
            thread.start()
        loop.run_until_complete(asyncio.sleep(0))
        loop.close()
        for thread in threads:
            thread.join()


@pytest.mark.skipif(getattr(sys, "_is_gil_enabled", lambda: True)(), reason="needs free threading")
def test_all_tasks_works_while_another_threads_abandoned_tasks_are_collected(new_loop):
    """Threads close their loops with tasks still asleep, and end."""
    errors, end, watched = [], time.monotonic() + 1, new_loop()

    def watch():
        while time.monotonic() < end and not errors:
            try:
                asyncio.all_tasks(watched)
            except Exception as error:
                errors.append(error)

    def abandon_tasks():
        loop = new_loop()
        for _ in range(50):
            loop.create_task(asyncio.sleep(100))
        loop.run_until_complete(asyncio.sleep(0))
        loop.close()

    watcher = threading.Thread(target=watch)
    watcher.start()
    while watcher.is_alive():
        worker = threading.Thread(target=abandon_tasks)
        worker.start()
        worker.join()
        gc.collect()
    assert not errors
