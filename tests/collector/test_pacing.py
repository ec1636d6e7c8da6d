"""When the pacer holds collections back, when it stands aside, and what it leaves behind."""

import asyncio
import concurrent.futures
import gc
import os
import threading
import time

import pytest
from support.collector import (
    DEFAULTS,
    FULL,
    IS_PACED,
    MIDDLE,
    YOUNG,
    YOUNG_PER_MIDDLE,
    allocate,
    collections,
    cycle,
    is_held_back,
    is_overdue,
    needs_generations,
    start_afresh,
)

pytestmark = pytest.mark.aioev_only


@pytest.fixture
def run(new_loop):
    """Call a function inside a run, and check that the run leaves gc.callbacks as it was."""

    def run(function):
        async def main():
            start_afresh()
            result = function()
            return await result if asyncio.iscoroutine(result) else result

        callbacks = gc.callbacks[:]
        with asyncio.Runner(loop_factory=new_loop) as runner:
            result = runner.run(main())
        assert [each for each in gc.callbacks if each not in callbacks] == []
        return result

    return run


def test_it_paces_only_a_collector_with_generations(run):
    callbacks = len(gc.callbacks)
    assert run(lambda: len(gc.callbacks)) == callbacks + IS_PACED
    assert run(lambda: is_held_back() and gc.get_threshold() != DEFAULTS) == IS_PACED
    assert gc.get_threshold() == DEFAULTS


@needs_generations
class TestWithGenerations:
    def test_futile_collections_come_once_a_second(self, run):
        def count_older():
            assert is_held_back()
            before, started = collections(MIDDLE) + collections(FULL), time.monotonic()
            allocate(20 * YOUNG_PER_MIDDLE)
            return collections(MIDDLE) + collections(FULL) - before, time.monotonic() - started

        older, seconds = run(count_older)
        assert older <= 1 + seconds

    def test_it_needs_no_full_collection_to_start(self, run_script):
        script = run_script("""
            import gc

            async def main():
                for _ in range(100):
                    in_flight = [set() for _ in range(3000)]
                    del in_flight
                    if gc.get_count()[1] > 12:
                        return gc.get_stats()[2]["collections"] - before

            loop = new_loop()
            gc.collect()
            before = gc.get_stats()[2]["collections"]
            print(loop.run_until_complete(main()))
            loop.close()
        """)
        assert (script.stdout, script.stderr) == ("0\n", "")

    def test_a_hold_ends_after_a_second_inside_one_step(self, run):
        def block():
            assert is_held_back()
            time.sleep(1)
            allocate(3)
            assert not is_overdue()

        run(block)

    def test_growth_stops_it_until_a_full_collection_finds_nothing(self, run):
        def grow():
            assert is_held_back()
            needed = b"x" * 40_000_000
            allocate(3)
            assert not is_overdue() and gc.get_threshold() == DEFAULTS
            gc.collect()
            assert is_held_back() and needed

        run(grow)

    def test_a_full_collection_that_frees_much_stops_it(self, run):
        def make_garbage():
            assert is_held_back()
            garbage = [cycle() for _ in range(10 * DEFAULTS[YOUNG])]
            del garbage
            gc.collect()
            assert not is_held_back()

        run(make_garbage)

    @pytest.mark.parametrize("generation", [MIDDLE, FULL])
    def test_after_any_garbage_a_full_collection_waits_a_second_in_all(self, run, generation):
        def make_garbage():
            assert is_held_back()
            cycle()
            started = time.monotonic()
            assert gc.collect(generation) > 0
            assert is_held_back() or time.monotonic() > started + 1
            time.sleep(1)
            full = collections(FULL)
            while collections(FULL) == full and gc.get_count()[FULL] < 5:
                allocate(2)
                assert not is_overdue()

        run(make_garbage)

    @pytest.mark.parametrize(
        ("setting", "paced"), [("0", False), ("off", False), ("1", True), ("", True)]
    )
    def test_the_environment_turns_it_off(self, run, setting, paced):
        os.environ["AIOEV_PACE_GC"] = setting
        assert run(is_held_back) == paced

    @pytest.mark.parametrize("generation", [YOUNG, MIDDLE, FULL])
    def test_thresholds_set_before_the_run_are_left_alone(self, run, generation):
        chosen = tuple(value - (place == generation) for place, value in enumerate(DEFAULTS))
        gc.set_threshold(*chosen)
        assert run(lambda: (is_held_back(), gc.get_threshold())) == (False, chosen)
        assert gc.get_threshold() == chosen

    @pytest.mark.parametrize(
        "choose",
        [
            lambda young, middle, full: (500,),
            lambda young, middle, full: (0,),
            lambda young, middle, full: (young, 7),
            lambda young, middle, full: (young, middle, 100),
            lambda young, middle, full: (500, middle * 2, full * 2),
        ],
    )
    @pytest.mark.parametrize("goes_on", [False, True])
    def test_thresholds_set_during_a_hold_come_out_as_on_stock(self, run, choose, goes_on):
        chosen = choose(*DEFAULTS)
        expected = (*chosen, *DEFAULTS[len(chosen) :])

        def tune():
            assert is_held_back()
            gc.set_threshold(*choose(*gc.get_threshold()))
            if goes_on and chosen[YOUNG]:
                allocate(3 * YOUNG_PER_MIDDLE)
                assert gc.get_threshold() == expected

        run(tune)
        assert gc.get_threshold() == expected

    def test_thresholds_saved_during_a_hold_can_be_restored(self, run):
        def save_and_restore():
            assert is_held_back()
            saved = gc.get_threshold()
            gc.set_threshold(500, 5, 5)
            assert not is_held_back()
            gc.set_threshold(*saved)
            assert is_held_back()
            gc.set_threshold(500, 5, 5)
            allocate()
            gc.set_threshold(*saved)

        run(save_and_restore)
        assert gc.get_threshold() == DEFAULTS

    @pytest.mark.parametrize("during_a_hold", [False, True])
    def test_a_disabled_collector_never_runs(self, run, during_a_hold):
        def disable():
            assert is_held_back() == during_a_hold
            gc.disable()
            return gc.get_stats()

        if not during_a_hold:
            gc.disable()
        assert run(disable) == gc.get_stats()
        assert not gc.isenabled() and gc.get_threshold() == DEFAULTS

    def test_it_goes_on_after_a_freeze_and_thaws_nothing(self, run):
        def freeze():
            assert is_held_back()
            kept = [[]]
            gc.freeze()
            assert is_held_back()
            return kept

        kept = run(freeze)
        assert not any(each is kept for each in gc.get_objects())

    def test_clearing_the_callbacks_ends_it(self, run):
        async def clear():
            assert is_held_back()
            gc.callbacks.clear()
            await asyncio.sleep(1.01)
            await asyncio.sleep(0.001)
            assert gc.get_threshold() == DEFAULTS and not is_held_back()

        run(clear)

    def test_the_programs_callback_stays_last(self, run):
        gc.callbacks.append(mine := lambda phase, info: None)
        assert run(gc.callbacks.pop) is mine

    def test_a_copy_of_its_callback_does_nothing_after_the_run(self, run):
        gc.callbacks[:] = run(gc.callbacks.copy)
        assert not is_held_back()
        with pytest.raises(KeyError):
            gc.callbacks[0]("stop", {})
        with pytest.raises(TypeError):
            gc.callbacks[0]("stop", {"generation": None})

    def test_it_lasts_until_the_last_loop_stops(self, run, new_loop):
        running, stop = threading.Event(), concurrent.futures.Future()

        async def wait_then_allocate():
            start_afresh()
            running.set()
            await asyncio.wrap_future(stop)
            return is_held_back()

        with concurrent.futures.ThreadPoolExecutor() as threads:
            other = new_loop()
            later = threads.submit(other.run_until_complete, wait_then_allocate())
            running.wait()
            try:
                assert not is_held_back(), "the sleeping loop would never end this hold"
                assert run(is_held_back)
                assert gc.get_threshold() == DEFAULTS and not is_overdue()
            finally:
                stop.set_result(None)
            assert later.result()
        other.close()
        assert gc.get_threshold() == DEFAULTS and not is_held_back()

    def test_it_outlasts_a_nested_run(self, run, new_loop):
        def nest():
            outer, inner = asyncio.get_running_loop(), new_loop()
            asyncio._set_running_loop(None)
            inner.call_soon(inner.stop)
            inner.run_forever()
            inner.close()
            asyncio._set_running_loop(outer)
            return is_held_back()

        assert run(nest)
        assert gc.get_threshold() == DEFAULTS

    def test_a_forked_child_is_paced_only_by_a_run_of_its_own(self, run):
        callbacks = gc.callbacks[:]

        def fork():
            assert is_held_back()
            if child := os.fork():
                return os.waitpid(child, 0)[1], is_held_back()
            status = 1
            try:
                assert (gc.get_threshold(), gc.callbacks) == (DEFAULTS, callbacks)
                assert not is_held_back() and run(is_held_back)
                status = int(gc.get_threshold() != DEFAULTS)
            finally:
                os._exit(status)

        assert run(fork) == (0, True)
