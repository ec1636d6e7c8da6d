"""The same slow reply from an ASGI app and an aiohttp app: the head, a pause, then who sent it."""

import asyncio
import json
import os

from aiohttp import web


async def identity():
    await asyncio.sleep(0.05)
    package = type(asyncio.get_running_loop()).__module__.partition(".")[0]
    return json.dumps({"pid": os.getpid(), "loop": package}).encode()


async def asgi_app(scope, receive, send):
    if scope["type"] == "http":
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": await identity()})


async def handle(request):
    response = web.StreamResponse()
    await response.prepare(request)
    await response.write_eof(await identity())
    return response


aiohttp_app = web.Application()
aiohttp_app.router.add_get("/", handle)
