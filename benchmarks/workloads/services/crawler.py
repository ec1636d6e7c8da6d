"""A crawler: workers take addresses from a queue, fetch them with httpx and add the links."""

import asyncio
import contextlib
import re
import ssl
import time

import httpx

from benchmarks.job import Job, check
from benchmarks.workloads.apps.clients import backend, p99
from benchmarks.workloads.services.load import warm_up_seconds

LINKS = [f"page/{number}" for number in range(20)]
PAGE = "".join(f'<p>{"Some text. " * 20}<a href="{link}">More</a></p>' for link in LINKS)
# A client for each site, as a polite crawler has. httpx searches its whole pool for each request,
# so that one pool for all would measure little else.
WORKERS_PER_SITE = 5


async def crawl(job: Job) -> None:
    async def work(client: httpx.AsyncClient, end: float, latencies: list[float]) -> None:
        while True:
            link = await frontier.get()
            started = time.monotonic()
            links = re.findall('href="(.*?)"', (await client.get(link)).raise_for_status().text)
            check(links == LINKS, True)
            frontier.put_nowait(links[len(latencies) % len(links)])
            latencies.append((now := time.monotonic()) - started)
            if now >= end:
                return

    async def crawl_for(seconds: float) -> list[float]:
        end = time.monotonic() + seconds
        latencies: list[float] = []
        async with asyncio.TaskGroup() as workers:
            for number in range(job.width):
                workers.create_task(work(sites[number // WORKERS_PER_SITE], end, latencies))
        return latencies

    frontier = asyncio.Queue[str]()
    for _ in range(job.width):
        frontier.put_nowait(LINKS[0])
    trust = ssl.create_default_context()  # Each client would load the certificates again.
    async with backend(PAGE, delay=0.02) as url, contextlib.AsyncExitStack() as stack:
        sites = [
            await stack.enter_async_context(
                httpx.AsyncClient(base_url=url, verify=trust, trust_env=False)
            )
            for _ in range(0, job.width, WORKERS_PER_SITE)
        ]
        await crawl_for(warm_up_seconds(job))
        with job.timing() as sample:
            latencies = await crawl_for(job.load_seconds)
        sample.operations, sample.p99_seconds = len(latencies), p99(latencies)
