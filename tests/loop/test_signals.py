import asyncio
import os
import signal
import threading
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
