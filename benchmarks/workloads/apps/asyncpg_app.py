"""asyncpg, through a pool of its default ten connections."""

import asyncpg  # type: ignore[import-untyped]

from benchmarks.job import Job
from benchmarks.workloads.apps import services
from benchmarks.workloads.apps.clients import measure_requests


async def query(job: Job) -> None:
    async def request() -> bool:
        return bool(await pool.fetchval("SELECT $1::int + 1", 41) == 42)

    with services.postgresql() as url:
        async with asyncpg.create_pool(url) as pool:
            await measure_requests(job, request)
