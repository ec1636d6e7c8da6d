"""A FastAPI service whose requests mostly wait, so that hundreds are in flight at once.

`make demo` compares loops on it. It needs fastapi and uvicorn.
"""

import asyncio
import uuid
from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response

app = FastAPI()


@app.middleware("http")
async def add_request_id(
    request: Request, call_next: Callable[[Request], Awaitable[Response]]
) -> Response:
    response = await call_next(request)
    response.headers["X-Request-ID"] = uuid.uuid4().hex
    return response


async def query(table: str, key: int) -> int:
    await asyncio.sleep(0.01)  # Stands for a database.
    return key * len(table)


@app.get("/products/{number}")
async def product(number: int) -> dict[str, int]:
    async with asyncio.timeout(5):
        price, stock = await asyncio.gather(query("prices", number), query("stock", number))
    return {"number": number, "price": price, "stock": stock}
