"""aiohttp's client and server on one loop, for what a plain HTTP client cannot exercise."""

import aiohttp
import pytest
from aiohttp import web
from support.protocols import assert_same, noise


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_websocket_and_static_file(scheme, tls, tmp_path):
    async def shout(request):
        await (websocket := web.WebSocketResponse()).prepare(request)
        async for message in websocket:
            await websocket.send_str(message.data.upper())
        return websocket

    (tmp_path / "file").write_bytes(body := noise(1_500_000))
    app = web.Application()
    app.add_routes([web.get("/shout", shout), web.static("/static", tmp_path)])
    await (runner := web.AppRunner(app)).setup()
    context = tls.server if scheme == "https" else None
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    url = f"{scheme}://127.0.0.1:{runner.addresses[0][1]}"
    async with aiohttp.ClientSession(
        url, connector=aiohttp.TCPConnector(ssl=tls.client)
    ) as session:
        for _ in range(2):
            async with session.get("/static/file") as response:
                assert_same(await response.read(), body)
        async with session.ws_connect("/shout") as websocket:
            for text in ("a", "long " * 50_000):
                await websocket.send_str(text)
                assert await websocket.receive_str() == text.upper()
    await runner.cleanup()
