"""One measurement, as a workload sees it: its size, and the clock to run under."""

import asyncio
import contextlib
import functools
import os
import resource
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from dataclasses import dataclass, field
from typing import Any

from aioev.cli.loops import LoopChoice

# One batch: takes `width` and `steps`, and returns the number of operations whose result was right.
Batch = Callable[[int, int], Awaitable[int]]
Steps = Callable[[int], Coroutine[Any, Any, int]]
Workload = Callable[["Job"], Coroutine[Any, Any, None]]


@dataclass
class Sample:
    operations: int = 0
    cpu_seconds: float = 0
    wall_seconds: float = 0
    memory_bytes: float = 0
    p99_seconds: float | None = None
    peak_bytes: int | None = None  # Resident, since the process started.
    # These two let a profile be cut down to the measured part.
    started: float = 0
    pid: int = field(default_factory=os.getpid)


@dataclass
class Job:
    loop: LoopChoice
    width: int  # Tasks, timers or connections alive at once.
    steps: int  # Operations that each of them does in a batch.
    seconds: float  # Batches are repeated for this long...
    batches: int | None = None  # ...or this many times.
    warm_up: bool = True
    busy_thread: bool = False
    rate: float = 0  # Requests a second, for a service. 0 is as many as it can take.
    sample: Sample | None = None

    @contextlib.contextmanager
    def timing(self, clock: Callable[[], float] = time.process_time) -> Iterator[Sample]:
        """Time the block, which must fill in the sample's `operations`."""
        if self.busy_thread:
            threading.Thread(target=self.spin, daemon=True).start()
        sample = Sample(started=time.monotonic())
        cpu_before = clock()
        yield sample
        sample.cpu_seconds = clock() - cpu_before
        sample.wall_seconds = time.monotonic() - sample.started
        sample.peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        self.sample = sample

    @property
    def load_seconds(self) -> float:
        """For a load that runs by the clock, where a batch stands for a second."""
        return self.batches or self.seconds

    def spin(self) -> None:
        while self.sample is None:
            pass

    def repeats(self) -> Iterator[int]:
        if self.batches is not None:
            yield from range(self.batches)
            return
        deadline = time.monotonic() + self.seconds
        yield (batch := 0)
        while time.monotonic() < deadline:
            yield (batch := batch + 1)

    async def measure(self, batch: Batch, clock: Callable[[], float] = time.process_time) -> Sample:
        """Batches are alike on every loop, so their own set-up weighs the same in each figure."""
        if self.warm_up:
            steps = max(1, self.steps // 4)
            check(await batch(self.width, steps), self.width * steps)
        with self.timing(clock) as sample:
            for _ in self.repeats():
                sample.operations += check(
                    await batch(self.width, self.steps), self.width * self.steps
                )
        return sample


def check(right: int, expected: int) -> int:
    if right != expected:
        raise RuntimeError(f"{right} operations gave the right result, out of {expected}")
    return right


async def in_tasks(run_steps: Steps, width: int, steps: int) -> int:
    tasks = [asyncio.create_task(run_steps(steps)) for _ in range(width)]
    return sum([await task for task in tasks])


def timed(batch: Batch) -> Workload:
    """Make a workload of a batch that needs no set-up."""

    async def workload(job: Job) -> None:
        await job.measure(batch)

    return workload


def concurrently(run_steps: Steps) -> Workload:
    """Make a workload whose batch is `width` tasks that each run `run_steps`."""
    return timed(functools.partial(in_tasks, run_steps))
