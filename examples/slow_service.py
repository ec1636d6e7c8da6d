"""A FastAPI service with four reasons for a bad p99. Needs fastapi and uvicorn.

AIOEV_MONITOR=0.1 uvicorn examples.slow_service:app --loop aioev:new_event_loop

docs/slow-loop.md finds them one by one.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

app = FastAPI()
sessions: list[list[int]] = [[number] for number in range(2_000_000)]
pool = asyncio.Semaphore(2)


def check_password() -> None:
    time.sleep(0.25)  # Stands for a synchronous LDAP client.


@app.get("/login")
async def login() -> str:
    check_password()
    return "welcome"


@app.get("/visit")
async def visit() -> int:
    for number in range(20_000):
        sessions.append([number])
    return len(sessions)


@app.get("/report")
def report() -> int:
    return sum(range(40_000_000))


@asynccontextmanager
async def borrow() -> AsyncIterator[None]:
    async with pool:
        yield


@app.get("/orders")
async def orders() -> list[str]:
    async with borrow():
        await asyncio.sleep(0.5)  # Stands for a slow query.
    return []
