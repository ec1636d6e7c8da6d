"""asyncpg, through a pool of its default ten connections."""

import asyncpg  # type: ignore[import-untyped]

from benchmarks import databases
from benchmarks.job import Job
from benchmarks.workloads.apps.clients import measure_requests


async def query(job: Job) -> None:
    async def request() -> bool:
        return bool(await pool.fetchval("SELECT $1::int + 1", 41) == 42)

    with databases.postgresql() as url:
        async with asyncpg.create_pool(url) as pool:
            await measure_requests(job, request)
