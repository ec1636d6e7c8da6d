"""An HTTP load that checks every reply. Arguments: PORT CONNECTIONS RATE BODY.

For each number on the input it sends requests for that many milliseconds and waits for the last
reply. Then it prints the number of replies and their p99 latency. With a RATE of 0, a connection
sends its next request as soon as it is answered. Otherwise that many requests arrive each second,
at random, and a latency counts from the arrival, even if no connection was free.
"""

import asyncio
import collections
import gc
import os
import random
import sys
import time
from typing import Any

import httptools

from benchmarks.peer import HOST
from benchmarks.workloads.apps.clients import p99
from benchmarks.workloads.echo import Echo

REQUEST = b"GET /items/7?page=2 HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n"


def fail(reason: object) -> None:
    print(f"the load failed: {reason}", file=sys.stderr, flush=True)
    os._exit(1)


class Client(Echo):
    def __init__(self, expected: bytes) -> None:
        self.expected, self.parser = expected, httptools.HttpResponseParser(self)
        self.body = b""

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)

    def connection_lost(self, error: Exception | None) -> None:
        fail(error or "the server closed a connection")

    def on_body(self, part: bytes) -> None:
        self.body += part

    def on_message_complete(self) -> None:
        if (reply := (self.parser.get_status_code(), self.body)) != (200, self.expected):
            fail(f"wrong reply {reply}")
        self.body = b""
        self.answered.set_result(None)

    def request(self) -> asyncio.Future[None]:
        self.answered: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.transport.write(REQUEST)
        return self.answered


async def saturate(clients: list[Client], end: float) -> list[float]:
    async def repeat(client: Client) -> None:
        now = time.monotonic()
        while True:
            await client.request()
            started, now = now, time.monotonic()
            latencies.append(now - started)
            if now >= end:
                return

    latencies: list[float] = []
    await asyncio.gather(*map(repeat, clients))
    return latencies


async def keep_rate(clients: list[Client], end: float, rate: float) -> list[float]:
    async def request(arrival: float) -> None:
        async with free:
            client = idle.popleft()
            await client.request()
            idle.append(client)
        latencies.append(time.monotonic() - arrival)

    latencies: list[float] = []
    idle, free = collections.deque(clients), asyncio.Semaphore(len(clients))
    gaps, arrival = random.Random(0), time.monotonic()
    async with asyncio.TaskGroup() as requests:
        while arrival < end:
            if (early := arrival - time.monotonic()) > 0:
                await asyncio.sleep(early)
            requests.create_task(request(arrival))
            arrival += gaps.expovariate(rate)
    return latencies


async def main(port: str, connections: str, rate: str, body: str) -> None:
    def on_error(loop: object, context: dict[str, Any]) -> None:
        fail(context.get("exception") or context["message"])

    loop = asyncio.get_running_loop()
    loop.set_exception_handler(on_error)
    clients = [Client(body.encode()) for _ in range(int(connections))]
    for client in clients:
        await loop.create_connection(lambda: client, HOST, int(port))  # noqa: B023
    print(len(clients), flush=True)
    for line in sys.stdin:
        end = time.monotonic() + int(line) / 1000
        load = keep_rate(clients, end, float(rate)) if float(rate) else saturate(clients, end)
        latencies = await load
        print(len(latencies), p99(latencies), flush=True)


gc.disable()  # Its own pauses would count as the server's.
asyncio.run(main(*sys.argv[1:]))
