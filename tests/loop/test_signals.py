import asyncio
import os
import queue
import resource
import signal
import sys
import threading
import time
import warnings
from contextlib import closing

import pytest
from support.errors import fail, take_only
from support.loads import keep_busy_in_c
from support.waiting import turns, until


def interrupt_soon(seconds):
    """Raise KeyboardInterrupt by a signal that needs no other thread to send it."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, seconds)


@pytest.mark.parametrize("load", ["idle", "callbacks", "timers", "io"])
def test_ctrl_c_interrupts_the_loop(new_loop, load, tcp_pair):
    near, _far = tcp_pair()
    loop = new_loop()
    keep_busy_in_c(loop, load, near)
    loop.call_soon(interrupt_soon, 0.03)
    with pytest.raises(KeyboardInterrupt):
        loop.run_forever()


@pytest.mark.stock_race("an interrupt between two turns skips the clean-up of run_forever")
def test_loop_is_usable_wherever_ctrl_c_hit_it(new_loop, tcp_pair):
    near, _far = tcp_pair()
    with closing(new_loop()) as loop:
        keep_busy_in_c(loop, "io", near)
        for _ in range(50):
            loop.call_soon(interrupt_soon, 0.001)
            with pytest.raises(KeyboardInterrupt):
                loop.run_forever()
            assert loop.run_until_complete(asyncio.sleep(0, "usable")) == "usable"


@pytest.mark.parametrize("delay", [0, 1000], ids=["busy", "idle"])
def test_ctrl_c_cancels_the_main_task_of_a_runner(new_loop, delay):
    cleaned_up = []

    async def main():
        threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            while True:
                await asyncio.sleep(delay)
        except asyncio.CancelledError:
            await asyncio.sleep(0)
            cleaned_up.append(True)
            raise

    with pytest.raises(KeyboardInterrupt), asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(main())
    assert cleaned_up == [True]


async def test_plain_signal_handler_may_wake_the_sleeping_loop():
    loop = asyncio.get_running_loop()
    woken = loop.create_future()
    signal.signal(signal.SIGALRM, lambda *_: loop.call_soon_threadsafe(woken.set_result, "woken"))
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    assert await woken == "woken"


async def test_signals_do_not_cut_a_sleep_short():
    loop, ticks = asyncio.get_running_loop(), []
    signal.signal(signal.SIGALRM, lambda *_: ticks.append(1))
    signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
    start = loop.time()
    await asyncio.sleep(0.05)
    signal.setitimer(signal.ITIMER_REAL, 0)
    assert loop.time() - start >= 0.05 - 1e-6
    assert ticks


async def test_handler_runs_for_each_signal_until_it_is_replaced_or_removed():
    loop, calls = asyncio.get_running_loop(), []
    loop.add_signal_handler(signal.SIGUSR1, calls.append, "old")
    signal.raise_signal(signal.SIGUSR1)
    signal.raise_signal(signal.SIGUSR1)
    assert calls == []
    await turns()
    loop.add_signal_handler(signal.SIGUSR1, calls.append, "new")
    signal.raise_signal(signal.SIGUSR1)
    await turns()
    assert calls == ["old", "old", "new"]
    assert loop.remove_signal_handler(signal.SIGUSR1) is True
    assert loop.remove_signal_handler(signal.SIGUSR1) is False
    assert signal.getsignal(signal.SIGUSR1) is signal.SIG_DFL


async def test_signal_delivered_to_another_thread_wakes_the_loop():
    arrived = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, arrived.set)
    threading.Timer(0.01, signal.raise_signal, (signal.SIGUSR1,)).start()
    assert await arrived.wait()


async def test_failing_signal_handler_is_reported(loop_errors):
    error = KeyError("in a handler")
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR2, fail, error)
    signal.raise_signal(signal.SIGUSR2)
    await until(lambda: loop_errors)
    assert take_only(loop_errors)["exception"] is error


async def test_bad_signal_handlers_are_refused():
    loop = asyncio.get_running_loop()
    with pytest.raises(RuntimeError, match="cannot be caught"):
        loop.add_signal_handler(signal.SIGKILL, print)
    with pytest.raises(ValueError, match="invalid signal number"):
        loop.add_signal_handler(999, print)
    with pytest.raises(TypeError, match="coroutines cannot be used"):
        loop.add_signal_handler(signal.SIGUSR1, asyncio.sleep)
    with pytest.raises(RuntimeError, match="main thread"):
        await asyncio.to_thread(loop.add_signal_handler, signal.SIGUSR1, print)


def test_close_gives_the_signals_back(new_loop):
    with closing(new_loop()) as loop:
        loop.add_signal_handler(signal.SIGINT, print)
        loop.add_signal_handler(signal.SIGTERM, print)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    assert signal.set_wakeup_fd(-1) == -1


def test_ctrl_c_interrupts_an_idle_loop_on_every_run(new_loop):
    loop = new_loop()
    main = threading.get_ident()
    running = queue.SimpleQueue()

    def interrupt():
        running.get()  # On a busy machine, a plain timer can fire before the loop runs.
        time.sleep(0.05)
        signal.pthread_kill(main, signal.SIGINT)

    for _ in range(2):
        fallback = loop.call_later(3600, loop.stop)
        loop.call_soon(running.put, True)
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            loop.run_forever()
        fallback.cancel()
        assert loop.run_until_complete(asyncio.sleep(0, "usable")) == "usable"
    loop.close()


async def test_sigchld_handler_and_subprocesses_coexist(until):
    loop = asyncio.get_running_loop()
    calls = []
    loop.add_signal_handler(signal.SIGCHLD, calls.append, "child")
    proc = await asyncio.create_subprocess_shell("exit 9")
    assert await proc.wait() == 9
    await until(lambda: calls)
    assert loop.remove_signal_handler(signal.SIGCHLD) is True


def test_second_loop_leaves_the_first_loops_signals_working(new_loop):
    first, second = new_loop(), new_loop()
    got = first.create_future()
    first.add_signal_handler(signal.SIGUSR1, got.set_result, "delivered")
    second.run_until_complete(asyncio.sleep(0.001))
    second.close()
    signal.raise_signal(signal.SIGUSR1)
    assert first.run_until_complete(asyncio.wait_for(got, 1)) == "delivered"
    first.close()


@pytest.mark.skipif(sys.version_info < (3, 12), reason="fork support is new in 3.12")
async def test_signal_to_a_forked_child_does_not_reach_the_parent():
    loop = asyncio.get_running_loop()
    calls = []
    loop.add_signal_handler(signal.SIGTERM, calls.append, "parent")
    warnings.simplefilter("ignore", DeprecationWarning)
    pid = os.fork()
    if pid == 0:
        try:
            signal.signal(signal.SIGTERM, lambda *_: None)
            signal.raise_signal(signal.SIGTERM)
        finally:
            os._exit(0)
    assert os.waitpid(pid, 0) == (pid, 0)
    await asyncio.sleep(0.05)
    assert calls == []


async def test_signal_handler_can_be_added_with_no_descriptor_free():
    """The loop has had all that it needs since it was made."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    taken = []
    with pytest.raises(OSError):
        while True:
            taken.append(os.dup(1))
    try:
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, int)
    finally:
        for fd in taken:
            os.close(fd)
