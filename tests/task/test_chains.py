"""Long chains of tasks, each waiting for the next."""

import asyncio

import pytest
from support.waiting import turns


@pytest.mark.parametrize("wrap_call_soon", [False, True])
async def test_chain_that_comes_to_wait_for_a_stock_future(wrap_call_soon):
    loop = asyncio.get_running_loop()
    first, last = loop.create_future(), asyncio.Future()

    async def innermost():
        await first
        return await last

    async def add_one(task):
        return await task + 1

    task = loop.create_task(innermost())
    for _ in range(50_000):
        task = loop.create_task(add_one(task))
    await turns()
    first.set_result(None)
    await turns()
    if wrap_call_soon:
        call_soon = loop.call_soon
        loop.call_soon = lambda callback, *args, context=None: call_soon(
            lambda: callback(*args), context=context
        )
    last.set_result(0)
    assert await task == 50_000
