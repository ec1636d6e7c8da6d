"""A Starlette gateway that asks three backends at once with aiohttp, each under a timeout."""

import asyncio
import json

import aiohttp
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from benchmarks.job import Job
from benchmarks.workloads.apps.clients import backend
from benchmarks.workloads.services.load import measure_service

BACKENDS = ("profile", "orders", "offers")
ANSWER = {"status": "ok", "values": [1, 2, 3]}


async def serve(job: Job) -> None:
    async def ask(name: str) -> object:
        async with asyncio.timeout(10), session.get(f"{url}{name}") as response:
            return await response.json(content_type=None)

    async def combine(request: Request) -> JSONResponse:
        async with asyncio.TaskGroup() as group:
            answers = {name: group.create_task(ask(name)) for name in BACKENDS}
        return JSONResponse({name: answer.result() for name, answer in answers.items()})

    app = Starlette(routes=[Route("/items/{number:int}", combine)])
    expected = json.dumps(dict.fromkeys(BACKENDS, ANSWER), separators=(",", ":"))
    async with (
        backend(json.dumps(ANSWER), delay=0.02) as url,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session,
    ):
        await measure_service(job, app, expected)
