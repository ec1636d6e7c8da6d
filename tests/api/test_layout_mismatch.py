"""When CPython's structs are not as aioev expects, programs run on the stock Future and Task."""

import json

import pytest

pytestmark = pytest.mark.aioev_only

PROGRAM = """
    import asyncio, json

    async def shout(reader, writer):
        writer.write((await reader.readline()).upper())
        writer.close()

    async def ask(address, word):
        reader, writer = await asyncio.open_connection(*address)
        writer.write(word.encode() + b"\\n")
        reply = await reader.read()
        writer.close()
        await writer.wait_closed()
        return reply.decode().strip()

    async def main():
        loop = asyncio.get_running_loop()
        server = await asyncio.start_server(shout, "127.0.0.1", 0)
        async with server, asyncio.TaskGroup() as group:
            address = server.sockets[0].getsockname()
            tasks = [group.create_task(ask(address, word)) for word in ("one", "two")]
            results = await asyncio.gather(*tasks)
        try:
            await asyncio.wait_for(asyncio.sleep(60), 0.01)
        except TimeoutError:
            results.append("timed out")
        results.append(await asyncio.to_thread(str.upper, "three"))
        return {
            "results": results,
            "loop": type(loop).__module__.partition(".")[0],
            "stock future": type(loop.create_future()) is asyncio.Future,
            "stock task": type(tasks[0]) is asyncio.Task,
        }

    for _ in range(2):
        with asyncio.Runner(loop_factory=new_loop) as runner:
            print(json.dumps(runner.run(main())))
"""


@pytest.mark.parametrize("mismatch", [False, True])
def test_program_runs_and_a_mismatch_is_reported_once(run_script, monkeypatch, mismatch):
    monkeypatch.delenv("AIOEV_STOCK_TASKS", raising=False)
    if mismatch:
        monkeypatch.setenv("AIOEV_STOCK_TASKS", "1")
    done = run_script(PROGRAM, "-Walways")
    assert done.returncode == 0, done.stderr
    expected = {
        "results": ["ONE", "TWO", "timed out", "THREE"],
        "loop": "aioev",
        "stock future": mismatch,
        "stock task": mismatch,
    }
    assert [json.loads(line) for line in done.stdout.splitlines()] == [expected, expected]
    assert done.stderr.count("Warning: ") == int(mismatch)
    assert ("aioev" in done.stderr) == mismatch
