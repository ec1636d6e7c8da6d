"""Closed-loop measurement of a client library."""

import statistics
import time
from collections.abc import Awaitable, Callable

from benchmarks.job import Job, in_tasks


def p99(batches: list[list[float]]) -> float:
    """The 99th percentile of the latencies of every batch but the first, which warmed up."""
    latencies = [latency for batch in batches[1:] for latency in batch]
    return statistics.quantiles(latencies, n=100, method="inclusive")[-1]


async def measure_requests(job: Job, request: Callable[[], Awaitable[bool]]) -> None:
    """`request` makes one request, and says whether the reply was right."""
    batches: list[list[float]] = []

    async def repeat(steps: int) -> int:
        latencies = batches[-1]
        done = 0
        for _ in range(steps):
            started = time.perf_counter()
            done += await request()
            latencies.append(time.perf_counter() - started)
        return done

    async def batch(width: int, steps: int) -> int:
        batches.append([])
        return await in_tasks(repeat, width, steps)

    sample = await job.measure(batch)
    sample.p99_seconds = p99(batches)
