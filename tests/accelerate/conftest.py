import asyncio

import pytest

import aioev


@pytest.fixture(scope="module", autouse=True)
def accelerated():
    """On for every test here. On the stock loop, that leaves asyncio's own code running."""
    was_on = type(asyncio.sleep) is not type(asyncio.run)
    yield aioev.accelerate()
    aioev.accelerate(was_on)
