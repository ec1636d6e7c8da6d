"""aiohttp as a server and as a client."""

import aiohttp
from aiohttp import web

from benchmarks.job import Job
from benchmarks.peer import HOST
from benchmarks.workloads.apps.clients import backend, measure_requests
from benchmarks.workloads.apps.http_load import BODY, measure_server


async def hello(request: web.Request) -> web.Response:
    return web.Response(body=BODY, content_type="application/json")


async def serve(job: Job) -> None:
    app = web.Application()
    app.router.add_get("/", hello)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, HOST, 0).start()
    await measure_server(job, runner.addresses[0][1])
    await runner.cleanup()


async def fetch(job: Job) -> None:
    async def request() -> bool:
        async with session.get(url) as response:
            return response.status == 200 and await response.read() == BODY

    async with backend(BODY.decode()) as url, aiohttp.ClientSession() as session:
        await measure_requests(job, request)
