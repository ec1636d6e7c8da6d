from app import identity
from sanic import Sanic, raw

app = Sanic("sample")


@app.get("/")
async def handle(request):
    return raw(await identity())
