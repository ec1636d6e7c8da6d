"""The C versions neither leak nor crash."""

import asyncio
import gc
import itertools
import pkgutil
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import aioev

pytestmark = pytest.mark.aioev_only
TOKEN = object()


async def fail():
    raise KeyError(TOKEN)


async def hold(guard):
    async with guard:
        return await asyncio.sleep(0, TOKEN)


async def in_group(*children):
    async with asyncio.timeout(60), asyncio.TaskGroup() as group:
        for child in children:
            group.create_task(child())


async def succeed_fail_and_cancel():
    queue, event = asyncio.Queue(1), asyncio.Event()
    guards = [asyncio.Lock(), asyncio.Semaphore()]
    waits = [
        *map(hold, guards * 3),
        *(queue.put(TOKEN) for _ in range(3)),
        *(asyncio.sleep(delay, TOKEN) for delay in (0, 1e-9, 60)),
        *(in_group(child) for child in (queue.get, event.wait, fail)),
        *(asyncio.gather(child(), hold(guards[0])) for child in (event.wait, fail)),
    ]
    everything = asyncio.gather(*waits, return_exceptions=True)
    for _ in range(4):
        await asyncio.sleep(0)
    for task in asyncio.all_tasks():
        repr(task)
    everything.cancel()
    with suppress(asyncio.CancelledError):
        await everything
    while len(asyncio.all_tasks()) > 1:
        await asyncio.sleep(0)


async def test_repeated_use_leaves_nothing_behind():
    async def census():
        for _ in range(20):
            await succeed_fail_and_cancel()
        await asyncio.sleep(0)  # the wake-up of this step still holds a future and its traceback
        gc.collect()
        watched = [TOKEN, asyncio.sleep, asyncio.get_running_loop(), asyncio.current_task()]
        return len(gc.get_objects()), [sys.getrefcount(each) for each in watched]

    gc.freeze()
    await census()
    (objects, references), (later_objects, later_references) = await census(), await census()
    assert later_references == references
    assert later_objects - objects < 10  # a leak would come 20 times


async def test_any_arguments_are_refused_or_served_as_by_asyncio(accelerated):
    def outcome(function, args):
        try:
            result = function(*(make() for make in args))
            if asyncio.iscoroutine(result):
                result.send(None)
                result.close()
        except Exception as error:
            return type(error)
        return type(result).__name__

    def outcomes():
        for name in accelerated:
            owner = pkgutil.resolve_name(name.rpartition(".")[0])
            bare = [lambda owner=owner: object.__new__(owner), owner]
            makers = [object, int, lambda: None, lambda: float("nan"), *bare]
            for count in range(3):
                for args in itertools.product(makers, repeat=count):
                    yield name, outcome(pkgutil.resolve_name(name), args)

    warnings.simplefilter("ignore")
    ours = list(outcomes())
    aioev.accelerate(False)
    assert ours == list(outcomes())


def test_loops_in_several_threads_while_it_is_switched():
    async def work():
        for _ in range(15):
            await succeed_fail_and_cancel()
        return await hold(asyncio.Lock())

    with ThreadPoolExecutor(3) as pool:
        results = [pool.submit(aioev.run, work()) for _ in range(3)]
        for enabled in (False, True) * 3:
            aioev.accelerate(enabled)
    assert [result.result() for result in results] == [TOKEN] * 3


def test_a_program_may_exit_while_helpers_wait(run_script):
    result = run_script("""
        import asyncio, aioev

        async def main():
            waits.extend([asyncio.sleep(60), asyncio.Queue().get(), asyncio.Event().wait()])
            for wait in waits:
                wait.send(None)

        waits = []
        aioev.accelerate()
        loop = new_loop()
        loop.run_until_complete(main())
        loop.close()
    """)
    assert (result.returncode, result.stderr) == (0, "")
