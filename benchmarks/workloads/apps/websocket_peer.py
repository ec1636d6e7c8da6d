"""websockets clients. Arguments: echo|broadcast PORT CONNECTIONS.

For each number on the input, every client receives that many messages, and the count of right ones
is printed. Zero asks for the p99 latency.
"""

import asyncio
import sys
import time

from websockets.asyncio.client import ClientConnection, connect

from benchmarks.peer import HOST
from benchmarks.workloads.apps.clients import p99_when_warm

MESSAGE = '{"type": "chat", "room": 17, "user": "user-4711", "text": "See you at the usual place"}'
# Several messages reach the server in one turn, as when many people write to one room.
BURST = 4


async def exchange(client: ClientConnection, steps: int, latencies: list[float]) -> int:
    right = 0
    for _ in range(steps):
        started = time.perf_counter()
        await client.send(MESSAGE)
        right += await client.recv() == MESSAGE
        latencies.append(time.perf_counter() - started)
    return right


async def echo(clients: list[ClientConnection], steps: int, latencies: list[float]) -> int:
    return sum(await asyncio.gather(*(exchange(client, steps, latencies) for client in clients)))


async def broadcast(clients: list[ClientConnection], steps: int, latencies: list[float]) -> int:
    right = 0
    for first in range(0, steps, BURST):
        burst = range(min(BURST, steps - first))
        started = time.perf_counter()
        for sender in burst:
            await clients[sender % len(clients)].send(MESSAGE)
        for client in clients:
            for _ in burst:
                right += await client.recv() == MESSAGE
                latencies.append(time.perf_counter() - started)
    return right


async def main(mode: str, port: str, connections: str) -> None:
    url = f"ws://{HOST}:{port}"
    clients = [await connect(url, proxy=None) for _ in range(int(connections))]
    run_batch = {"echo": echo, "broadcast": broadcast}[mode]
    batches: list[list[float]] = []
    print(len(clients), flush=True)
    for line in sys.stdin:
        if steps := int(line):
            batches.append([])
            print(await run_batch(clients, steps, batches[-1]), flush=True)
        else:
            print(p99_when_warm(batches), flush=True)


asyncio.run(main(*sys.argv[1:]))
