"""Callbacks, timers and calls from other threads."""

import asyncio
import threading

from benchmarks.job import timed


class Countdown:
    """`finished` gives the number of calls to `tick` once the expected number have come."""

    def __init__(self, expected: int) -> None:
        self.calls = 0
        self.expected = expected
        self.finished: asyncio.Future[int] = asyncio.get_running_loop().create_future()

    def tick(self) -> None:
        self.calls += 1
        if self.calls == self.expected:
            self.finished.set_result(self.calls)


@timed
async def call_soon(width: int, steps: int) -> int:
    schedule = asyncio.get_running_loop().call_soon
    calls: list[int] = []
    record = calls.append
    done = 0
    for _ in range(steps):
        for _ in range(width):
            schedule(record, 1)
        await asyncio.sleep(0)
        done += len(calls)
        calls.clear()
    return done


@timed
async def timer_cancel(width: int, steps: int) -> int:
    call_later = asyncio.get_running_loop().call_later
    fired: list[int] = []
    record = fired.append
    done = 0
    for _ in range(steps):
        timers = [call_later(60, record, 1) for _ in range(width)]
        for timer in timers:
            timer.cancel()
            done += timer.cancelled()
        await asyncio.sleep(0)
    return done - len(fired)


@timed
async def timer_fire(width: int, steps: int) -> int:
    call_later = asyncio.get_running_loop().call_later
    delays = [0.001 + i * 37 % 100 / 100_000 for i in range(width)]
    done = 0
    for _ in range(steps):
        countdown = Countdown(width)
        tick = countdown.tick
        for delay in delays:
            call_later(delay, tick)
        done += await countdown.finished
    return done


@timed
async def threadsafe(width: int, steps: int) -> int:
    """Another thread sends bursts of `width` calls, and waits for each burst to have run."""
    schedule = asyncio.get_running_loop().call_soon_threadsafe
    countdown = Countdown(width * steps)
    caught_up = threading.Semaphore(0)

    def send() -> None:
        tick = countdown.tick
        for step in range(steps):
            if step:
                schedule(caught_up.release)
                caught_up.acquire()
            for _ in range(width):
                schedule(tick)

    thread = threading.Thread(target=send)
    thread.start()
    done = await countdown.finished
    thread.join()
    return done
