"""Client libraries against real servers."""

import asyncio

import asyncpg
import grpc
import httpx
import pytest
import redis.asyncio as redis
import sqlalchemy
from aiohttp import web
from sqlalchemy.ext.asyncio import create_async_engine

LARGE = bytes(range(256)) * 12_000


async def test_asyncpg_pool_runs_queries_together(postgres_url):
    async with asyncpg.create_pool(postgres_url, min_size=2, max_size=4) as pool:
        doubles = await asyncio.gather(
            *(pool.fetchval("SELECT $1::int * 2", n) for n in range(100))
        )
        assert doubles == list(range(0, 200, 2))
        assert await pool.fetchval("SELECT $1::bytea", LARGE) == LARGE


async def test_asyncpg_copies_notifies_and_survives_a_cancelled_query(postgres_url):
    connection = await asyncpg.connect(postgres_url)
    await connection.execute("CREATE TEMPORARY TABLE numbers (n int)")
    await connection.copy_records_to_table("numbers", records=[(n,) for n in range(50_000)])
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.05):
            await connection.execute("SELECT pg_sleep(60)")
    assert await connection.fetchval("SELECT sum(n) FROM numbers") == sum(range(50_000))

    notices = asyncio.Queue()
    await connection.add_listener("news", lambda *notice: notices.put_nowait(notice[-1]))
    await connection.execute("NOTIFY news, 'hello'")
    assert await notices.get() == "hello"
    await connection.close()


async def test_sqlalchemy_commits_and_rolls_back_through_greenlets(postgres_url):
    engine = create_async_engine(postgres_url.replace("postgresql", "postgresql+asyncpg"))
    metadata = sqlalchemy.MetaData()
    table = sqlalchemy.Table("kept", metadata, sqlalchemy.Column("n", sqlalchemy.Integer))

    async def insert(n):
        async with engine.connect() as connection:
            await connection.execute(table.insert().values(n=n))
            await (connection.rollback() if n % 2 else connection.commit())

    async with engine.begin() as connection:
        await connection.run_sync(metadata.drop_all)
        await connection.run_sync(metadata.create_all)
    await asyncio.gather(*map(insert, range(20)))
    async with engine.begin() as connection:
        rows = await connection.stream_scalars(table.select().order_by("n"))
        assert [n async for n in rows] == list(range(0, 20, 2))
    await engine.dispose()


async def test_redis_commands_pipelines_and_a_cancelled_wait(redis_url):
    async with redis.from_url(redis_url) as client:
        await client.flushall()
        counts = await asyncio.gather(*(client.incr("count") for _ in range(50)))
        assert sorted(counts) == list(range(1, 51))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(client.blpop(["empty"]), 0.05)
        assert await client.pipeline().set("large", LARGE).get("large").execute() == [True, LARGE]


async def test_redis_publishes_to_a_subscriber(redis_url):
    async with redis.from_url(redis_url) as client, client.pubsub() as subscriber:
        await subscriber.subscribe("news")
        assert (await subscriber.get_message(timeout=None))["type"] == "subscribe"
        await client.publish("news", "hello")
        assert (await subscriber.get_message(timeout=None))["data"] == b"hello"


async def test_httpx_over_tls(tls):
    async def echo(request):
        return web.Response(body=await request.content.read())

    runner = web.ServerRunner(web.Server(echo))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls.server).start()
    url = "https://{}:{}/".format(*runner.addresses[0])
    async with httpx.AsyncClient(verify=tls.client, trust_env=False, timeout=None) as client:
        bodies = [LARGE, *(b"%d" % n for n in range(20))]
        replies = await asyncio.gather(*(client.post(url, content=body) for body in bodies))
        assert [reply.content for reply in replies] == bodies
    async with httpx.AsyncClient(trust_env=False, timeout=None) as stranger:
        with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            await stranger.get(url)
    await runner.cleanup()


async def test_grpc_calls_streams_and_deadlines():
    async def reverse(request, context):
        return request[::-1]

    async def shout(requests, context):
        async for request in requests:
            yield request.upper()

    async def hang(request, context):
        await asyncio.Event().wait()

    methods = {
        "Reverse": grpc.unary_unary_rpc_method_handler(reverse),
        "Shout": grpc.stream_stream_rpc_method_handler(shout),
        "Hang": grpc.unary_unary_rpc_method_handler(hang),
    }
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("Test", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    direct = [("grpc.enable_http_proxy", 0)]
    async with grpc.aio.insecure_channel(f"127.0.0.1:{port}", direct) as channel:
        call = channel.unary_unary("/Test/Reverse")
        assert await asyncio.gather(call(b"abc"), call(LARGE)) == [b"cba", LARGE[::-1]]
        replies = channel.stream_stream("/Test/Shout")(iter([b"a", b"b"]))
        assert [reply async for reply in replies] == [b"A", b"B"]
        with pytest.raises(grpc.aio.AioRpcError) as raised:
            await channel.unary_unary("/Test/Hang")(b"", timeout=0.1)
        assert raised.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    await server.stop(None)
