"""Measurement of an HTTP server in this process, under wrk."""

import asyncio
import contextlib
import http.client
import math
import ssl

from aioev.cli.compare import wrk
from benchmarks.job import Job, check
from benchmarks.peer import HOST

BODY = b'{"message":"Hello, world!"}'
CHECKED_REQUESTS = 100


def check_replies(port: int, certificate: str | None) -> None:
    """wrk checks only the status, so bodies are checked here. It also warms the server up."""
    connection = http.client.HTTPConnection(HOST, port)
    if certificate:
        context = ssl.create_default_context(cafile=certificate)
        context.check_hostname = False
        connection = http.client.HTTPSConnection(HOST, port, context=context)
    right = 0
    with contextlib.closing(connection):
        for _ in range(CHECKED_REQUESTS):
            connection.request("GET", "/")
            response = connection.getresponse()
            right += response.status == 200 and response.read() == BODY
    check(right, CHECKED_REQUESTS)


async def measure_server(job: Job, port: int, certificate: str | None = None) -> None:
    wrk.require_installed()
    url = f"{'https' if certificate else 'http'}://{HOST}:{port}/"
    seconds = math.ceil(job.load_seconds)  # wrk takes whole seconds.
    await asyncio.to_thread(check_replies, port, certificate)
    with job.timing() as sample:
        load = await asyncio.to_thread(wrk.load, url, seconds=seconds, connections=job.width)
        if load.errors or not load.requests:
            raise RuntimeError(f"wrk counted {load.errors} errors")
        sample.operations, sample.p99_seconds = int(load.requests), load.p99_seconds
