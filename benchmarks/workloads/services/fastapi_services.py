"""FastAPI with a middleware: a plain endpoint, one that leaves cycles, and a stream of tokens."""

import asyncio
import json
from collections.abc import AsyncIterator

from fastapi.responses import StreamingResponse

from benchmarks.job import Job
from benchmarks.workloads.apps.fastapi_app import new_app
from benchmarks.workloads.services.load import measure_service

BACKEND_SECONDS = 0.02
TOKENS = [f"word{number}" for number in range(10)]
TREE_NODES = 20


async def plain(job: Job) -> None:
    app = new_app()

    @app.get("/items/{number}")
    async def item(number: int, page: int = 1) -> dict[str, int]:
        await asyncio.sleep(BACKEND_SECONDS)
        return {"number": number, "page": page}

    await measure_service(job, app, '{"number":7,"page":2}')


class Node:
    """Like a parsed document's, it knows its parent, so only the collector can free it."""

    def __init__(self, parent: "Node | None") -> None:
        self.parent, self.text = parent, bytes(200)
        self.children: list[Node] = []
        if parent:
            parent.children.append(self)


async def cycles(job: Job) -> None:
    app = new_app()

    @app.get("/items/{number}")
    async def item(number: int) -> dict[str, int]:
        root = Node(None)
        for _ in range(TREE_NODES):
            Node(root)
        await asyncio.sleep(BACKEND_SECONDS)
        return {"number": number, "nodes": len(root.children)}

    await measure_service(job, app, f'{{"number":7,"nodes":{TREE_NODES}}}')


def event(token: str) -> str:
    return f"data: {json.dumps({'delta': token})}\n\n"


async def tokens(job: Job) -> None:
    app = new_app()

    async def generate() -> AsyncIterator[str]:
        for token in TOKENS:
            await asyncio.sleep(BACKEND_SECONDS)
            yield event(token)

    @app.get("/items/{number}")
    async def stream(number: int) -> StreamingResponse:
        return StreamingResponse(generate(), media_type="text/event-stream")

    await measure_service(job, app, "".join(map(event, TOKENS)))
