"""Closed-loop measurement of a client library."""

import contextlib
import statistics
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from benchmarks.job import Job, in_tasks
from benchmarks.peer import HOST, Peer


def p99(latencies: list[float]) -> float:
    if len(latencies) == 1:
        return latencies[0]
    return statistics.quantiles(latencies, n=100, method="inclusive")[-1]


def p99_when_warm(batches: list[list[float]]) -> float:
    """That of every batch but the first, which warmed up."""
    return p99([latency for batch in batches[1:] for latency in batch])


@contextlib.asynccontextmanager
async def backend(body: str, delay: float = 0) -> AsyncIterator[str]:
    """Yields the URL of a server that answers any request with `body`, after `delay` seconds."""
    with Peer(sys.executable, "-m", "benchmarks.workloads.apps.http_peer", body, delay) as server:
        yield f"http://{HOST}:{int(await server.reply())}/"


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
    sample.p99_seconds = p99_when_warm(batches)
