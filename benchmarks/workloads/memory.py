"""Resident memory per task and per connection. The kernel's socket buffers are not included."""

import asyncio
import gc

import psutil

from benchmarks.job import Job, Sample, check
from benchmarks.workloads.echo import connected, serving

MESSAGE_SIZE = 900


def resident_bytes() -> int:
    gc.collect()
    return psutil.Process().memory_info().rss


async def sleeping_tasks(job: Job) -> None:
    before = resident_bytes()
    tasks = [asyncio.create_task(asyncio.sleep(3600)) for _ in range(job.width)]
    await asyncio.sleep(0.01)
    grown = resident_bytes() - before
    sleeping = sum(task.cancel() for task in tasks)
    job.sample = Sample(check(sleeping, job.width), memory_bytes=grown)


async def idle_connections(job: Job, client: str) -> None:
    # The first few connections pay for what all of them share, such as a receive buffer.
    async with serving("protocol", client) as port, connected(client, port, 8, MESSAGE_SIZE):
        before = resident_bytes()
        async with connected(client, port, job.width, MESSAGE_SIZE) as load:
            grown = resident_bytes() - before
            alive = int(await load.ask(job.width))
            job.sample = Sample(check(alive, job.width), memory_bytes=grown)
