"""aioev.monitor(): switching it, its log, and the loop's health."""

import asyncio
import gc
import logging
import math
import os
import subprocess
import sys
import threading
import time
import warnings

import pytest
from support import stalls

import aioev
from aioev._health import Lag

pytestmark = pytest.mark.aioev_only


async def block(seconds=0.03):
    time.sleep(seconds)


def blocked(records):
    return [r for r in records if getattr(r, "stall", {}).get("name") == "block"]


def process_state():
    threads, descriptors = os.listdir("/proc/self/task"), os.listdir("/proc/self/fd")
    return len(threads), threading.enumerate(), len(descriptors), list(gc.callbacks)


def test_the_message(records):
    async def main():
        await asyncio.create_task(block(0.2), name="%s \x1b[2J\nforged")

    aioev.monitor()
    aioev.run(main())
    (record,) = blocked(records)
    title, file, source = record.getMessage().split("\n")
    assert (record.name, record.levelname, source) == (
        "aioev",
        "WARNING",
        "    time.sleep(seconds)",
    )
    assert title.startswith("The event loop stalled for ") and ": a blocking call" in title
    assert title.endswith(r" in block, task '%s \x1b[2J\nforged'")
    assert file == f'  File "{__file__}", line {block.__code__.co_firstlineno + 1}, in block'


def test_it_can_be_turned_on_and_off_in_the_middle_of_a_step(records):
    async def main():
        before = process_state()
        for _ in range(2):
            aioev.monitor(0.02)
            await block(0.1)
            await asyncio.sleep(0)
            assert [each.daemon for each in threading.enumerate()].count(False) == 1
            aioev.monitor(None)
            await asyncio.create_task(block())
            assert process_state() == before
        return asyncio.get_running_loop().health()

    assert aioev.run(main()).stall_time >= 0.2
    found = [record.stall["seen_at"] for record in records if record.stall["seconds"] >= 0.1]
    assert [place["name"] for places in found for place in places].count("block") == 2


def test_it_reaches_a_loop_that_is_running_in_another_thread(records):
    loop = aioev.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()
    aioev.monitor(0.02)
    asyncio.run_coroutine_threadsafe(block(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()
    assert len(blocked(records)) == 1 and loop.health().stalls >= 1


def test_one_culprit_neither_floods_the_log_nor_hides_the_next(records):
    async def other():
        time.sleep(0.05)

    async def main():
        for _ in range(25):
            await asyncio.create_task(block(0.026))
        await asyncio.create_task(other())
        return asyncio.get_running_loop().health()

    aioev.monitor(0.025)
    assert aioev.run(main()).stalls >= 26
    aioev.monitor(None)
    assert len(records) <= 21 and any(".other" in record.getMessage() for record in records)
    assert records[-1].getMessage().startswith("More stalls were not logged: ")


def test_a_loop_that_is_stuck_is_reported_meanwhile():
    reported, messages = threading.Event(), []
    handler = logging.Handler()
    handler.emit = lambda record: (messages.append(record.getMessage()), reported.set())
    logging.getLogger("aioev").addHandler(handler)

    async def stuck():
        assert reported.wait(15)

    aioev.monitor(0.5)
    aioev.run(stuck())
    assert "is stuck" in messages[0] and "assert reported.wait(15)" in messages[0]
    assert "stalled for" in messages[1]


def report_of_a_loop_that_is_stuck_with_the_gil(first=""):
    if not stalls.HAS_GIL:
        pytest.skip("there is no GIL")
    source = f"""if True:
        import aioev, ctypes
        async def frozen():
            ctypes.PyDLL(None).sleep(15)
        aioev.monitor()
        {first}
        aioev.run(frozen())
    """
    with subprocess.Popen(
        [sys.executable, "-c", source], stderr=subprocess.PIPE, text=True
    ) as child:
        title = child.stderr.readline()
        child.kill()
        return title, child.stderr.read().splitlines()


def test_a_loop_that_is_stuck_with_the_gil_is_reported_on_stderr():
    title, stack = report_of_a_loop_that_is_stuck_with_the_gil()
    assert "is stuck" in title and stack[-1] == '  File "<string>", line 4, in frozen'


def test_frames_that_are_not_as_mirrored_cost_only_the_stack():
    """The check compares the mirror with the caller's frame, and this thread has none."""
    title, stack = report_of_a_loop_that_is_stuck_with_the_gil(
        "import _thread, operator; done = _thread.allocate_lock(); done.acquire();"
        "calls = map(operator.call, [aioev._core.find_gil, done.release]);"
        "_thread.start_new_thread(list, (calls,)); done.acquire()"
    )
    assert "is stuck" in title and stack == []


def test_a_handler_that_raises_does_not_end_it(records, capfd):
    def refuse_the_first(record):
        if not hasattr(refuse_the_first, "done"):
            refuse_the_first.done = True
            raise ZeroDivisionError
        return True

    logging.getLogger("aioev").addFilter(refuse_the_first)
    aioev.monitor(0.02)
    for _ in range(2):
        aioev.run(block())
    assert blocked(records)


def test_it_works_on_both_sides_of_a_fork(records):
    aioev.monitor(0.02)
    aioev.run(asyncio.sleep(0))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        child = os.fork()
    if child == 0:
        try:
            aioev.run(block(0.1))
            os._exit(blocked(records)[0].stall["seen_at"][0]["name"] != "block")
        finally:
            os._exit(2)
    aioev.run(block(0.1))
    assert (os.waitpid(child, 0)[1], caught) == (0, [])
    assert blocked(records)[0].stall["seen_at"][0]["name"] == "block"


def test_it_goes_on_in_the_step_that_forks(records):
    async def main():
        if os.fork() == 0:
            os._exit(0)
        os.wait()
        await block(0.2)

    aioev.monitor(0.1)
    aioev.run(main())
    assert "time.sleep(seconds)" in records[-1].getMessage()


@pytest.mark.parametrize("value", [0, -1, 1e-9, math.nan, math.inf, "0.1", True])
def test_a_bad_threshold_is_refused(value):
    with pytest.raises((TypeError, ValueError), match="stall_seconds must be a number of seconds"):
        aioev.monitor(value)


@pytest.mark.parametrize("setting", ["yes", "100ms", "0,1", "-1", "nan"])
def test_a_bad_setting_is_refused(setting):
    os.environ["AIOEV_MONITOR"] = setting
    loop = aioev.new_event_loop()
    with pytest.raises(ValueError, match=f"AIOEV_MONITOR must be .*'{setting}'"):
        loop.run_forever()
    loop.close()


@pytest.mark.parametrize(("setting", "count"), [("0.02", 1), (" 0.02\r", 1), ("0", 0), ("", 0)])
def test_the_setting(records, setting, count):
    os.environ["AIOEV_MONITOR"] = setting
    aioev.run(block())
    assert len(blocked(records)) == count


def test_nothing_is_imported_while_it_is_off(run_script):
    source = """
    import asyncio, sys
    asyncio.Runner(loop_factory=new_loop).run(asyncio.sleep(0))
    print([name for name in sys.modules if name.startswith(("aioev._monitor", "aioev._health"))])
    """
    assert run_script(source).stdout == "[]\n"


def test_health_can_be_read_while_the_loop_sleeps():
    async def main():
        loop = asyncio.get_running_loop()
        assert loop.health().lag.seconds == 0
        aioev.monitor(1)
        await block(0.1)
        return await asyncio.to_thread(lambda: (time.sleep(0.2), loop.health())[1])

    lag = aioev.run(main()).lag
    assert lag.max >= 0.1 and lag.seconds >= 0.29


def test_lag_is_what_an_event_at_a_random_moment_would_wait():
    short = Lag._read(4, 1, [(1, 2, 2.0)])  # Two turns of a second, and two idle seconds.
    lag = short + Lag._read(6, 4, [(2, 1, 4.0)])
    assert [lag.percentile(rank) for rank in (30, 55, 70, 90, 100)] == pytest.approx(
        [0, 0.5, 1, 3, 4]
    )
    assert lag.histogram([0, 0.5, 3, math.inf]) == pytest.approx(
        {0: 4, 0.5: 5.5, 3: 9, math.inf: 10}
    )
    assert lag.mean == pytest.approx(0.9)
    assert ((lag - short).percentile(50), (lag - short).max) == (1, 4)
