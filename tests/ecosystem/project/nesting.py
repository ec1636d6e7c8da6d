"""Serves an app whose handler nests a run. Usage: nesting.py PATCHER WHEN LOOP PORT"""

import asyncio
import importlib
import sys

import uvicorn
from app import identity

patcher, when, loop, port = sys.argv[1:]
apply = importlib.import_module(patcher).apply


async def app(scope, receive, send):
    if when == "in the handler":
        apply()
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": asyncio.run(identity())})


if when == "before the loop":
    apply()
uvicorn.run(app, host="127.0.0.1", port=int(port), loop=loop, lifespan="off", access_log=False)
