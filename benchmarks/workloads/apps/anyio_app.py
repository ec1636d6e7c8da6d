"""An anyio pipeline: a source, a pool of workers and a sink, joined by memory streams."""

import time

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream

from benchmarks.job import Job
from benchmarks.workloads.apps.clients import p99_when_warm

Item = tuple[int, float]  # A number, and when it entered the pipeline.
BUFFER = 16


async def produce(output: MemoryObjectSendStream[Item], count: int) -> None:
    async with output:
        for _ in range(count):
            await output.send((21, time.perf_counter()))


async def double(
    items: MemoryObjectReceiveStream[Item], output: MemoryObjectSendStream[Item]
) -> None:
    async with items, output:
        async for number, entered in items:
            with anyio.fail_after(60):
                await output.send((2 * number, entered))


async def pipeline(job: Job) -> None:
    batches: list[list[float]] = []

    async def batch(width: int, steps: int) -> int:
        source, numbers = anyio.create_memory_object_stream[Item](BUFFER)
        doubled, sink = anyio.create_memory_object_stream[Item](BUFFER)
        latencies: list[float] = []
        right = 0
        async with anyio.create_task_group() as group, sink:
            group.start_soon(produce, source, width * steps)
            with numbers, doubled:
                for _ in range(width):
                    group.start_soon(double, numbers.clone(), doubled.clone())
            async for number, entered in sink:
                right += number == 42
                latencies.append(time.perf_counter() - entered)
        batches.append(latencies)
        return right

    sample = await job.measure(batch)
    sample.p99_seconds = p99_when_warm(batches)
