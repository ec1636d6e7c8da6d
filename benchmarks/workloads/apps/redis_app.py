"""redis-py's asyncio client."""

from redis.asyncio import Redis

from benchmarks import databases
from benchmarks.job import Job
from benchmarks.workloads.apps.clients import measure_requests

VALUE = b"v" * 100


async def get(job: Job) -> None:
    async def request() -> bool:
        return bool(await client.get("key") == VALUE)

    with databases.redis() as url:
        async with Redis.from_url(url, max_connections=job.width) as client:
            await client.set("key", VALUE)
            await measure_requests(job, request)
