import logging

import pytest


@pytest.fixture
def records():
    """What reaches the logger `aioev`."""
    handler = logging.Handler()
    handler.emit = (records := []).append
    logging.getLogger("aioev").addHandler(handler)
    yield records
    logging.getLogger("aioev").removeHandler(handler)
