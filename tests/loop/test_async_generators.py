import asyncio
import gc

import pytest
from support.errors import take_only
from support.waiting import until


async def numbers(log, on_close=None):
    try:
        for number in range(3):
            await asyncio.sleep(0)
            yield number
    finally:
        await asyncio.sleep(0.001)
        log.append("closed")
        if on_close:
            raise on_close


async def test_iteration_to_the_end():
    log = []
    assert [number async for number in numbers(log)] == [0, 1, 2]
    assert log == ["closed"]


async def test_generator_steps_can_be_tasks():
    generator = numbers(log := [])
    assert await asyncio.ensure_future(anext(generator)) == 0
    assert await asyncio.create_task(generator.asend(None)) == 1
    await asyncio.create_task(generator.aclose())
    assert log == ["closed"]


@pytest.mark.parametrize("dropped_by", ["loop", "thread"])
async def test_abandoned_generator_is_closed_on_the_loop(dropped_by):
    holder = [numbers(log := [])]
    await anext(holder[0])
    if dropped_by == "thread":
        await asyncio.to_thread(holder.clear)
    holder.clear()
    gc.collect()
    await until(lambda: log == ["closed"])


def test_runner_closes_generators_that_are_still_open(new_loop):
    generators = [numbers(log := []), numbers(log)]

    async def start():
        for generator in generators:
            await anext(generator)

    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(start())
        assert log == []
    assert log == ["closed"] * 2


async def test_failure_while_shutting_down_is_reported(loop_errors):
    generator = numbers([], on_close=(error := KeyError()))
    await anext(generator)
    await asyncio.get_running_loop().shutdown_asyncgens()
    report = take_only(loop_errors)
    assert (report["exception"], report["asyncgen"]) == (error, generator)


async def test_generator_started_after_the_shutdown_warns():
    await asyncio.get_running_loop().shutdown_asyncgens()
    with pytest.warns(ResourceWarning, match="was scheduled after loop.shutdown_asyncgens"):
        assert [number async for number in numbers([])] == [0, 1, 2]


def test_dropped_async_generator_is_finalized_in_debug_mode(run_script):
    done = run_script("""
        import asyncio

        async def rows():
            try:
                while True:
                    yield "row"
            finally:
                await asyncio.sleep(0)
                print("released")

        async def first_row():
            cursor = rows()
            return await anext(cursor)

        async def main():
            for _ in range(3):
                await asyncio.create_task(first_row())
            await asyncio.sleep(0.02)

        with asyncio.Runner(loop_factory=new_loop, debug=True) as runner:
            runner.run(main())
    """)
    assert (done.returncode, done.stdout) == (0, "released\n" * 3), done.stderr
