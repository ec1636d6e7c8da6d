"""Crawl the items of shop.py, which must be running. Needs aiohttp.

aioev compare examples/crawler.py http://127.0.0.1:8000
"""

import argparse
import asyncio

import aiohttp

WORKERS = 20


async def worker(session: aiohttp.ClientSession, queue: asyncio.Queue[int], limit: int) -> None:
    while True:
        number = await queue.get()
        async with session.get(f"/items/{number}") as response:
            item = await response.json()
        for related in item["related"]:
            if related < limit:
                queue.put_nowait(related)
        queue.task_done()


async def crawl(site: str, limit: int) -> None:
    queue: asyncio.Queue[int] = asyncio.Queue()
    queue.put_nowait(0)
    async with (
        aiohttp.ClientSession(site, raise_for_status=True) as session,
        asyncio.TaskGroup() as group,
    ):
        workers = [group.create_task(worker(session, queue, limit)) for _ in range(WORKERS)]
        await queue.join()
        for task in workers:
            task.cancel()
    print(f"{limit:,} items fetched")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site")
    parser.add_argument("--items", type=int, default=5000)
    options = parser.parse_args()
    asyncio.run(crawl(options.site, options.items))
