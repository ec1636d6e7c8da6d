"""uvicorn, and a bare ASGI app for it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

import uvicorn

from benchmarks.job import Job
from benchmarks.peer import HOST
from benchmarks.tls import certificate
from benchmarks.workloads.apps.http_load import BODY, measure_server

HEADERS = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(BODY))]


async def hello(scope: Any, receive: Any, send: Any) -> None:
    await send({"type": "http.response.start", "status": 200, "headers": HEADERS})
    await send({"type": "http.response.body", "body": BODY})


@contextlib.asynccontextmanager
async def serving(app: Any, pem: str | None = None) -> AsyncIterator[int]:
    """Yields the port."""
    config = uvicorn.Config(
        app, HOST, 0, lifespan="off", log_level="warning", access_log=False, ssl_certfile=pem
    )
    server = uvicorn.Server(config)
    task = asyncio.create_task(server.serve())
    while not server.started:
        if (await asyncio.wait([task], timeout=0.01))[0]:
            raise RuntimeError(f"uvicorn did not start: {task.exception()!r}")
    yield server.servers[0].sockets[0].getsockname()[1]
    await asyncio.gather(*server.server_state.tasks)  # A handler may outlast its reply.
    server.servers[0].close()
    task.cancel()


async def measure_app(job: Job, app: Any, pem: str | None = None) -> None:
    async with serving(app, pem) as port:
        await measure_server(job, port, pem)


async def bare(job: Job, tls: bool) -> None:
    with certificate() as pem:
        await measure_app(job, hello, pem if tls else None)
