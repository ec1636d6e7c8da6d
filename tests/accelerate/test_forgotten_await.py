"""A coroutine is no iterable, even when accelerate() has made it."""

import asyncio
import sys
import types

import pytest


@pytest.fixture
def speed_up(loop_spec):
    """What the test calls, in its own process, to switch the helpers on where there are any."""
    return getattr(sys.modules[loop_spec.partition(":")[0]], "accelerate", tuple)


async def test_loop_over_an_unawaited_call_raises_and_takes_nothing(speed_up):
    speed_up()
    queue = asyncio.Queue()
    queue.put_nowait(["item"])
    getting = queue.get()
    with pytest.raises(TypeError, match="not iterable"):
        list(getting)
    assert await getting == ["item"]


async def test_yield_from_still_drives_it(speed_up):
    speed_up()

    @types.coroutine
    def generator_based():
        return (yield from asyncio.sleep(0, "first"))

    class Awaitable:
        def __await__(self):
            return (yield from asyncio.sleep(0, "second").__await__())

    assert (await generator_based(), await Awaitable()) == ("first", "second")
