"""An ordinary aiohttp server: ``aiohttp_app.py LOOP_PACKAGE FD [CERTIFICATE]``."""

import asyncio
import socket
import ssl
import sys

from aiohttp import web

LOOP_PACKAGE, DESCRIPTOR, *CERTIFICATE = sys.argv[1:]


@web.middleware
async def check_loop(request, handler):
    assert type(asyncio.get_running_loop()).__module__.partition(".")[0] == LOOP_PACKAGE
    return await handler(request)


async def hello(request):
    await asyncio.sleep(0.001)
    return web.Response(text=f"hello {request.query['name']}")


async def mirror(request):
    body, response = await request.read(), web.StreamResponse()
    await response.prepare(request)
    for start in range(0, len(body), 50_000):
        await response.write(body[start : start + 50_000])
    return response


if LOOP_PACKAGE == "aioev":
    import aioev

    asyncio.set_event_loop_policy(aioev.EventLoopPolicy())

context = None
if CERTIFICATE:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*CERTIFICATE)
app = web.Application(middlewares=[check_loop], client_max_size=1 << 24)
app.add_routes([web.get("/hello", hello), web.post("/mirror", mirror)])
web.run_app(app, sock=socket.socket(fileno=int(DESCRIPTOR)), ssl_context=context, print=None)
