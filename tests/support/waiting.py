"""Letting the loop run."""

import asyncio
import time


async def until(predicate, seconds=10.0):
    """Let the loop run until the predicate holds."""
    deadline = time.monotonic() + seconds
    while not predicate():
        assert time.monotonic() < deadline, "the awaited condition never held"
        await asyncio.sleep(0.002)


async def turns(count=10):
    """Let the loop go round, polling each time, so that whatever is due has happened."""
    for _ in range(count):
        await asyncio.sleep(0)


def run_one_turn(loop):
    loop.stop()
    loop.run_forever()
