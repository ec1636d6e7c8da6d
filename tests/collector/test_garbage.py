"""After a wide phase without garbage, garbage is still collected about as soon as on stock."""

import asyncio
import collections
import gc
import os
import resource
import time
import weakref

import pytest
from support.collector import (
    DEFAULTS,
    MIDDLE,
    YOUNG,
    YOUNG_PER_MIDDLE,
    allocate,
    cycle,
    needs_generations,
    start_afresh,
    wide_phase,
)

pytestmark = needs_generations

CYCLES = 600
CYCLES_PER_TRIGGER = 5
BUFFER_BYTES = 200_000


def resident_bytes():
    with open("/proc/self/statm", "rb") as file:
        return int(file.read().split()[1]) * resource.getpagesize()


class Census:
    """Makes cycles that are too few to count as garbage, but hold something scarce."""

    def __init__(self, make_load):
        self.make_load, self.alive = make_load, weakref.WeakSet()
        self.most_alive = self.most_resident = 0

    def steps(self, count):
        """Each cycle outlives a young collection, so that only an older one can free it."""
        for _ in range(count // CYCLES_PER_TRIGGER):
            in_use = [cycle(self.make_load()) for _ in range(CYCLES_PER_TRIGGER)]
            self.alive.update(in_use)
            self.most_alive = max(self.most_alive, len(self.alive))
            self.most_resident = max(self.most_resident, resident_bytes())
            yield allocate()
            del in_use


async def in_short_steps(census):
    for _ in range(CYCLES // CYCLES_PER_TRIGGER):
        list(census.steps(CYCLES_PER_TRIGGER))
        await asyncio.sleep(0)


async def in_one_long_step(census):
    list(census.steps(CYCLES))


async def in_a_thread(census):
    await asyncio.to_thread(list, census.steps(CYCLES))


async def across_awaits(census):
    for _ in census.steps(CYCLES):
        await asyncio.sleep(0)


each_way = pytest.mark.parametrize(
    "way", [in_short_steps, in_one_long_step, in_a_thread, across_awaits]
)


def take_census(new_loop, way, make_load):
    census = Census(make_load)
    with asyncio.Runner(loop_factory=new_loop) as runner:

        async def main():
            start_afresh()
            await wide_phase()
            await way(census)

        runner.run(main())
    gc.collect()
    return census


@each_way
def test_cycles_that_hold_buffers_do_not_pile_up(new_loop, way):
    on_stock = take_census(asyncio.new_event_loop, way, lambda: None)
    stock_peak = on_stock.most_resident + on_stock.most_alive * BUFFER_BYTES
    census = take_census(new_loop, way, lambda: b"x" * BUFFER_BYTES)
    assert census.most_resident <= 1.25 * stock_peak + 32e6


class Descriptor:
    def __init__(self):
        self.number = os.open(os.devnull, os.O_RDONLY)

    def __del__(self):
        os.close(self.number)


@each_way
def test_cycles_that_hold_descriptors_do_not_use_them_up(new_loop, way):
    spare = CYCLES // 3
    limit = len(os.listdir("/proc/self/fd")) + spare
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    assert take_census(new_loop, way, Descriptor).most_alive < spare


def test_the_memory_bound_does_not_creep_up(new_loop):
    """Each full collection frees next to nothing, and malloc keeps the blocks that it frees."""
    size, pins = 100_000, []

    async def with_full_collections(census):
        pins.clear()
        for _ in range(8):
            for step, _ in enumerate(census.steps(CYCLES)):
                if step % 7 == 0:
                    pins.append(census.make_load())  # so that the heap cannot simply shrink
            gc.collect()

    on_stock = take_census(asyncio.new_event_loop, with_full_collections, lambda: None)
    plugs, before = [], resident_bytes()
    while resident_bytes() < before + 2e6:  # free blocks would hold garbage without any growth
        plugs.append(b"x" * size)
    census = take_census(new_loop, with_full_collections, lambda: b"x" * size)
    assert (census.most_alive - on_stock.most_alive) * size <= census.most_resident / 10 + 8e6


async def test_short_lived_cycles_go_at_the_next_young_collection():
    start_afresh()
    await wide_phase()
    for _ in range(2 * YOUNG_PER_MIDDLE):
        gc.collect(YOUNG)
        garbage = weakref.ref(cycle())
        allocate()
        assert garbage() is None
    assert gc.get_threshold()[YOUNG] == DEFAULTS[YOUNG]


async def test_steady_garbage_is_collected_at_the_stock_pace():
    start_afresh()
    await wide_phase()
    gc.collect(MIDDLE)
    in_use = collections.deque(maxlen=200)
    waits = []
    for step in range(5 * YOUNG_PER_MIDDLE):
        in_use.extend(cycle() for _ in range(in_use.maxlen))
        allocate()
        if step == YOUNG_PER_MIDDLE // 2:
            gc.collect(MIDDLE)  # stands for the end of the last hold
        waits.append(gc.get_count()[MIDDLE])
    assert max(waits) < YOUNG_PER_MIDDLE


async def leave_garbage_that_stock_would_free():
    """Returns a future that its finalizer completes."""
    start_afresh()
    await wide_phase()
    gc.collect(MIDDLE)
    loop = asyncio.get_running_loop()
    freed, garbage = loop.create_future(), cycle()
    weakref.finalize(garbage, loop.call_soon_threadsafe, freed.set_result, True)
    gc.collect(YOUNG)
    del garbage
    allocate(YOUNG_PER_MIDDLE + 1)
    return freed


async def test_a_finalizer_runs_though_the_program_falls_asleep():
    assert await (await leave_garbage_that_stock_would_free())


async def test_a_finalizer_runs_though_the_program_spins_without_allocating():
    freed = await leave_garbage_that_stock_would_free()
    for _ in range(3000):  # the loop polls now and then, and never sleeps
        time.sleep(0 if freed.done() else 0.001)
        await asyncio.sleep(0)
    assert freed.done()


def test_a_finalizer_has_run_when_the_loop_stops(new_loop):
    with asyncio.Runner(loop_factory=new_loop) as runner:
        freed = runner.run(leave_garbage_that_stock_would_free())
        runner.run(asyncio.sleep(0))
        assert freed.done()
