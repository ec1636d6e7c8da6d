"""Where CPython's private parts are not as aioev expects, programs run more slowly."""

import inspect
import json
import subprocess
import sys

import pytest
from support.versions import since

PROGRAM = """
    import aioev, asyncio, json
    from aioev import new_event_loop as new_loop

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
            "loop": "aioev" if aioev.is_native else "asyncio",
            "stock future": type(loop.create_future()).__module__ != "aioev",
            "stock task": type(tasks[0]).__module__ != "aioev",
        }

    for _ in range(2):
        with asyncio.Runner(loop_factory=new_loop) as runner:
            print(json.dumps(runner.run(main())))
"""


def run_after(change):
    """What the program finds, and how often it is warned, once `change` has altered Python."""
    source = "\n".join(["import asyncio, _asyncio, os", *map(inspect.cleandoc, [change, PROGRAM])])
    done = subprocess.run(
        [sys.executable, "-Walways", "-c", source], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    first, second = map(json.loads, done.stdout.splitlines())
    assert first == second and first.pop("results") == ["ONE", "TWO", "timed out", "THREE"]
    assert done.stderr.count("Warning: ") == done.stderr.count("Warning: aioev")
    return {**first, "warnings": done.stderr.count("Warning: ")}


def with_more_slots(kind, count):
    """aioev's class would derive from this one. asyncio's own code goes on as before."""
    slots = tuple(f"_new_{number}" for number in range(count))
    return f"{kind} = type({kind}.__name__, ({kind},), {{'__slots__': {slots}}})"


@pytest.mark.parametrize(
    "change",
    [
        pytest.param("", id="none"),
        pytest.param(with_more_slots("asyncio.TimerHandle", 1), id="timer slot"),
        pytest.param(with_more_slots("asyncio.transports._FlowControlMixin", 1), id="flow slot"),
    ],
)
def test_small_changes_cost_nothing(change):
    expected = {"loop": "aioev", "stock future": False, "stock task": False, "warnings": 0}
    assert run_after(change) == expected


@pytest.mark.parametrize(
    "change",
    [
        pytest.param("os.environ['AIOEV_STOCK_TASKS'] = '1'", id="by request"),
        pytest.param(with_more_slots("_asyncio.Future", 1), id="larger future"),
        pytest.param(with_more_slots("_asyncio.Task", 1), id="larger task"),
        pytest.param(
            """
            class Future(_asyncio.Future):
                __slots__ = ()
                def cancel(self, msg=None):
                    return super().cancel()
            _asyncio.Future = Future
            """,
            id="field has moved",
        ),
        pytest.param(
            """
            swap = _asyncio._swap_current_task
            _asyncio._swap_current_task = lambda loop, task: swap(loop, None)
            """,
            id="current task has moved",
            marks=since(3, 14),
        ),
    ],
)
def test_other_futures_or_tasks_are_used_as_they_are(change):
    expected = {"loop": "aioev", "stock future": True, "stock task": True, "warnings": 1}
    assert run_after(change) == expected


@pytest.mark.parametrize("kind", ["contextvars.Context", "StopIteration", "tuple"])
def test_a_larger_struct_is_not_mirrored(kind):
    """The size that the class reports grows by a word, which then goes unused."""
    change = f"""
        import contextvars, ctypes
        word = ctypes.sizeof(ctypes.c_void_p)
        size = ctypes.c_ssize_t.from_address(id({kind}) + object.__basicsize__ + 2 * word)
        assert size.value == {kind}.__basicsize__
        size.value += word
    """
    expected = {"loop": "aioev", "stock future": False, "stock task": False, "warnings": 1}
    assert run_after(change) == expected


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(with_more_slots("asyncio.TimerHandle", 5), id="many slots"),
        pytest.param("del _asyncio._enter_task", id="missing name"),
    ],
)
def test_large_changes_leave_all_to_asyncio(change):
    expected = {"loop": "asyncio", "stock future": True, "stock task": True, "warnings": 1}
    assert run_after(change) == expected
