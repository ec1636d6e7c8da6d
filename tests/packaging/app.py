"""A user's program, which prints as JSON what it ran on."""

import asyncio
import json

import aioev


def serve(reader, writer):
    writer.write(b"served")
    writer.close()


async def main():
    assert type(asyncio.get_running_loop()) is aioev.Loop
    assert type(asyncio.current_task()) is aioev.Task
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        assert await asyncio.gather(reader.read(), asyncio.sleep(0)) == [b"served", None]
        writer.close()


aioev.monitor(stall_seconds=60)
replaced = aioev.accelerate()
aioev.run(main())
print(json.dumps({"native": aioev.is_native, "accelerated": replaced}))
