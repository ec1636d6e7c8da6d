from aiohttp import web
from app import identity


async def handle(request):
    response = web.StreamResponse()
    await response.prepare(request)
    await response.write_eof(await identity())
    return response


app = web.Application()
app.router.add_get("/", handle)
