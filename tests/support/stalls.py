"""Ways to stall a loop, each with one known cause that a loaded machine cannot change."""

import asyncio
import ctypes
import gc
import sys
import threading
import time

SECONDS = 0.3
HAS_GIL = getattr(sys, "_is_gil_enabled", lambda: True)()

sleep_with_the_gil = ctypes.PyDLL(None).usleep


def hog(seconds=SECONDS):
    sleep_with_the_gil(int(seconds * 1e6))


def in_a_thread(function):
    """Start it a little later, when the loop will have gone to sleep."""
    thread = threading.Timer(0.02, function)
    thread.name = "culprit"
    thread.start()
    return thread


class SlowGarbage:
    def __init__(self):
        self.cycle = [[self] for _ in range(1000)]

    def __del__(self):
        hog()


def collect_slowly():
    gc.collect(0)  # So that the garbage cannot be collected by chance, before its time.
    garbage = [SlowGarbage()]
    gc.collect(0)
    garbage.clear()
    gc.collect()


async def blocking():
    time.sleep(SECONDS)


async def cpu():
    end = time.thread_time() + SECONDS / 2
    while time.thread_time() < end: sum(range(1000))  # fmt: skip  # noqa: E701


async def collector():
    collect_slowly()


async def gil():
    thread = in_a_thread(hog)
    while thread.is_alive():
        await asyncio.sleep(0.005)


CAUSES = [blocking, cpu, collector, *[gil] * HAS_GIL]


async def cause_each():
    for cause in CAUSES:
        await asyncio.create_task(cause(), name=f"the {cause.__name__} task")


def assert_true_causes(stalls):
    """Of those that cause_each() makes, in the JSON that all three tools share."""
    by_length = sorted(stalls, key=lambda stall: stall["seconds"])
    found = {stall["cause"]: stall for stall in by_length}
    assert found["blocking"]["seen_at"][0]["source"] == "time.sleep(SECONDS)"
    assert (found["blocking"]["name"], found["blocking"]["task"]) == (
        "blocking",
        "the blocking task",
    )
    assert found["cpu"]["name"] == "cpu" and "sum(range" in found["cpu"]["seen_at"][0]["source"]
    collection = found["collector"]
    assert (collection["name"], collection["seen_at"]) == ("(garbage collector)", [])
    assert collection["collection"]["generation"] == 2
    assert collection["collection"]["objects_freed"] >= 1000
    if HAS_GIL:
        assert (found["gil"]["name"], found["gil"]["thread"]) == (
            "(waiting for the GIL)",
            "culprit",
        )
        assert found["gil"]["stack"][-1]["name"] == "hog"
