"""A FastAPI app with one endpoint that holds up the loop. Needs fastapi and uvicorn.

aioev profile -m uvicorn examples.shop:app --loop {loop}
"""

import asyncio
import hashlib

from fastapi import FastAPI

app = FastAPI()


@app.get("/items/{number}")
async def item(number: int) -> dict[str, object]:
    await asyncio.sleep(0)  # Stands for a database query.
    return {"number": number, "related": [2 * number + 1, 2 * number + 2]}


@app.get("/login")
async def login() -> dict[str, str]:
    key = hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 600_000)
    return {"key": key.hex()}
