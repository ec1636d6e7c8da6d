import gc
import logging

import pytest


@pytest.fixture(autouse=True)
def no_chance_collections():
    """Without the GIL, one goes through all of pytest's heap, and outlasts a test's own stall."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def records():
    """What reaches the logger `aioev`."""
    handler = logging.Handler()
    handler.emit = (records := []).append
    logging.getLogger("aioev").addHandler(handler)
    yield records
    logging.getLogger("aioev").removeHandler(handler)
