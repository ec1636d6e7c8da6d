"""An ASGI app with a slow reply: the head, a pause, then who sent it."""

import asyncio
import json
import os


async def identity():
    await asyncio.sleep(0.05)
    package = type(asyncio.get_running_loop()).__module__.partition(".")[0]
    return json.dumps({"pid": os.getpid(), "loop": package}).encode()


async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        for _ in ("startup", "shutdown"):
            await send({"type": (await receive())["type"] + ".complete"})
    else:
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": await identity()})
