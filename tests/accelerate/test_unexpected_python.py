"""When a check of accelerate() fails, all still works, more slowly, and there is one warning."""

import inspect
import sys

import pytest
from support.versions import since

pytestmark = pytest.mark.aioev_only

BEFORE = """
import asyncio, inspect, sys, textwrap, warnings
import aioev
from aioev._accelerate import checks
"""
AFTER = """
async def main():
    queue, lock = asyncio.Queue(1), asyncio.Lock()
    async with asyncio.timeout(60), lock:
        return await asyncio.gather(queue.get(), queue.put(7), asyncio.sleep(0, lock.locked()))

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    aioev.accelerate()
    replaced = aioev.accelerate()
    assert aioev.run(main()) == [7, None, True]
print(repr((replaced, [str(each.message) for each in caught])))
"""


@pytest.fixture
def accelerate_after(run_script):
    """The names that are replaced, and the warnings."""

    def run(source, *options):
        result = run_script(BEFORE + inspect.cleandoc(source) + AFTER, *options)
        assert result.stderr == ""
        return eval(result.stdout)

    return run


def test_changed_logic_leaves_its_family_alone(accelerate_after, accelerated):
    replaced, (warning,) = accelerate_after("""
        source = inspect.getsource(asyncio.Queue.full).replace(">=", "==")
        exec("class Queue:\\n" + source, vars(asyncio.queues), changed := {})
        asyncio.Queue.full = changed["Queue"].full
    """)
    assert replaced == [name for name in accelerated if "Queue" not in name]
    assert "Queue.full" in warning


def test_a_missing_name_leaves_its_family_alone(accelerate_after, accelerated):
    replaced, (warning,) = accelerate_after("del asyncio.Semaphore._wake_up_next")
    assert replaced == [name for name in accelerated if "Semaphore" not in name]
    assert "Semaphore._wake_up_next" in warning


@since(3, 14)
def test_an_unknown_layout_of_coroutines_leaves_async_functions_alone(accelerate_after):
    replaced, (warning,) = accelerate_after("""
        async def finished():
            pass

        def sample():
            coroutine = finished()
            coroutine.close()  # so that its state does not change as the check expects
            return coroutine

        checks.sample = sample
    """)
    assert "asyncio.Queue.get_nowait" in replaced and "asyncio.Queue.get" not in replaced
    assert "coroutine objects" in warning


@since(3, 13)
@pytest.mark.skipif("t" in sys.abiflags, reason="a free-threaded build always goes by name")
def test_an_unknown_layout_of_instances_is_not_used(accelerate_after, accelerated):
    replaced, (warning,) = accelerate_after("""
        def leave_inline_values(self, name, value):
            object.__setattr__(self, "__dict__", {**vars(self), name: value})

        checks.Instance.__setattr__ = asyncio.Queue.__setattr__ = leave_inline_values
        aioev._core.make_shortcut("Queue.get", asyncio.Queue, asyncio.Queue.get)
        del asyncio.Queue.__setattr__
    """)
    assert replaced == accelerated
    assert "attributes" in warning


def test_it_needs_no_source_and_no_docstrings(accelerate_after, accelerated):
    replaced, warnings = accelerate_after(
        "import linecache; linecache.getlines = lambda *_: []", "-OO"
    )
    assert (replaced, warnings) == (accelerated, [])
