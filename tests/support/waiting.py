"""Letting the loop run."""

import asyncio
import contextlib
import time
from unittest import mock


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


@contextlib.contextmanager
def counting_polls():
    """Gives a function that tells how often the running loop has gone round since."""
    loop = asyncio.get_running_loop()
    if hasattr(loop, "stats"):
        before = loop.stats().turns
        yield lambda: loop.stats().turns - before
    else:
        with mock.patch.object(loop._selector, "select", wraps=loop._selector.select) as select:
            yield lambda: select.call_count
