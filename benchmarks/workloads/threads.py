"""Blocking calls handed to a thread while the loop is busy, which must get the GIL in time."""

import asyncio
import contextlib
import os
import sqlite3
import tempfile
import time
from collections.abc import Callable, Coroutine
from pathlib import Path

from benchmarks.job import Job, concurrently

STEP_SECONDS = 0.0001


async def yield_often() -> None:
    while True:
        end = time.perf_counter() + STEP_SECONDS
        while time.perf_counter() < end:
            pass
        await asyncio.sleep(0)


async def run_pipeline() -> None:
    async def produce() -> None:
        while True:
            await items.put(1)

    items = asyncio.Queue[int](100)
    async with asyncio.TaskGroup() as group:
        group.create_task(produce())
        while True:
            await items.get()


async def measure_calls(
    job: Job, call: Callable[[], bool], background: Coroutine[None, None, None]
) -> None:
    async def repeat(steps: int) -> int:
        return sum([await asyncio.to_thread(call) for _ in range(steps)])

    busy = asyncio.create_task(background)
    await concurrently(repeat)(job)
    if not busy.cancel():
        busy.result()


async def beside_a_task(job: Job) -> None:
    await measure_calls(job, lambda: abs(-1) == 1, yield_often())


async def sqlite_beside_a_pipeline(job: Job) -> None:
    def query() -> bool:
        return database.execute("SELECT ? + 1", (41,)).fetchall() == [(42,)]

    with contextlib.closing(sqlite3.connect(":memory:", check_same_thread=False)) as database:
        await measure_calls(job, query, run_pipeline())


async def file_beside_a_pipeline(job: Job) -> None:
    content = os.urandom(4096)
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(content)
        await measure_calls(job, lambda: Path(file.name).read_bytes() == content, run_pipeline())
