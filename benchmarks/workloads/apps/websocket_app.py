"""websockets servers, under clients in another process."""

import contextlib
import sys
from collections.abc import Awaitable, Callable

from websockets.asyncio.server import ServerConnection, broadcast, serve
from websockets.exceptions import ConnectionClosed

from benchmarks.job import Job
from benchmarks.peer import HOST, Peer


async def measure_messages(
    job: Job, mode: str, handler: Callable[[ServerConnection], Awaitable[None]]
) -> None:
    async def until_closed(connection: ServerConnection) -> None:
        with contextlib.suppress(ConnectionClosed):
            await handler(connection)

    async def batch(width: int, steps: int) -> int:
        return int(await clients.ask(steps))

    async with serve(until_closed, HOST, 0) as server:
        port = next(iter(server.sockets)).getsockname()[1]
        program = "benchmarks.workloads.apps.websocket_peer"
        with Peer(sys.executable, "-m", program, mode, port, job.width) as clients:
            await clients.reply()
            sample = await job.measure(batch)
            sample.p99_seconds = float(await clients.ask(0))


async def echo(job: Job) -> None:
    async def handler(connection: ServerConnection) -> None:
        async for message in connection:
            await connection.send(message)

    await measure_messages(job, "echo", handler)


async def fan_out(job: Job) -> None:
    """An operation is one message delivered to one client."""
    everyone = set()

    async def handler(connection: ServerConnection) -> None:
        everyone.add(connection)
        async for message in connection:
            broadcast(everyone, message)

    await measure_messages(job, "broadcast", handler)
