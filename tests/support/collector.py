"""Making the collector run, and seeing what the pacer does about it."""

import asyncio
import gc
import sysconfig

import pytest

DEFAULTS = gc.get_threshold()
# Free-threaded builds have no generations, and the incremental collector reports a 0.
IS_PACED = not sysconfig.get_config_var("Py_GIL_DISABLED") and DEFAULTS[2] != 0
needs_generations = pytest.mark.skipif(not IS_PACED, reason="this collector has no generations")
YOUNG, MIDDLE, FULL = range(3)
YOUNG_PER_MIDDLE = DEFAULTS[MIDDLE] + 2


class Node:
    __slots__ = ("__weakref__", "itself", "load")


def cycle(load=None):
    node = Node()
    node.itself, node.load = node, load
    return node


def start_afresh():
    """Hide pytest's own objects and garbage, which also makes full collections quick.

    Inside a run, this also makes the pacer forget what earlier runs found.
    """
    gc.freeze()
    gc.collect()


def collections(generation):
    return gc.get_stats()[generation]["collections"]


def allocate(triggers=1):
    """Set off that many collections, with objects that then die by reference counting."""
    for _ in range(triggers):
        in_flight = [Node() for _ in range(DEFAULTS[YOUNG] + 50)]
        del in_flight


async def wide_phase(middles=3):
    """Work without garbage, for as long as stock CPython takes for that many middle collections."""
    for _ in range(middles * YOUNG_PER_MIDDLE):
        allocate()
        await asyncio.sleep(0)


def is_overdue():
    """Would stock CPython have run a middle collection by now?"""
    return gc.get_count()[MIDDLE] > YOUNG_PER_MIDDLE


def is_held_back():
    """Several tries, since on a loaded machine a hold may run out before it shows."""
    for _ in range(10 * YOUNG_PER_MIDDLE):
        allocate()
        if is_overdue():
            return True
    return False
