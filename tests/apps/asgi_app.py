"""An ordinary ASGI app that expects a loop of the package named by $LOOP_PACKAGE."""

import asyncio
import os


async def app(scope, receive, send):
    package = type(asyncio.get_running_loop()).__module__.partition(".")[0]
    assert package == os.environ["LOOP_PACKAGE"]
    await send({"type": "http.response.start", "status": 200})
    if scope["path"] == "/hello":
        await asyncio.sleep(0.001)
        body = b"hello " + scope["query_string"].removeprefix(b"name=")
    else:
        body = b""
        while (message := await receive())["more_body"]:
            body += message["body"]
        body += message["body"]
    await send({"type": "http.response.body", "body": body})
