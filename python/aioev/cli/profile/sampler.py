"""Looks at a loop's stack while one step is stalling it.

The recorder sees a task only between its steps. This finds the line that blocks, and the user's
handler if that runs from start to end within one step of a framework's task.
"""

import _thread
import asyncio
import sys
import time
from contextlib import suppress
from itertools import takewhile
from traceback import walk_stack

from ..._core import Recorder, interrupt_stall_wait, wait_for_stall
from .records import Place

INTERVAL_SECONDS = 0.008
RUN_FOREVER = asyncio.BaseEventLoop.run_forever.__code__


class Sampler:
    def __init__(self, library_folders: tuple[str, ...]) -> None:
        self.library_folders = library_folders
        self.recorders: dict[int, Recorder] = {}
        self.changing = _thread.RLock()
        self.locks: tuple[_thread.LockType, _thread.LockType] | None = None

    def add(self, thread: int, recorder: Recorder) -> None:
        self.recorders[thread] = recorder
        interrupt_stall_wait()
        self.resume()

    def resume(self) -> None:
        # Without the GIL, reading the frames of a running thread can crash.
        has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
        with self.changing:
            if self.recorders and has_gil and self.locks is None:
                locks = _thread.allocate_lock(), _thread.allocate_lock()
                for lock in locks:
                    lock.acquire()
                # A bare thread, which the program does not see in threading.enumerate().
                with suppress(RuntimeError):  # The interpreter is shutting down.
                    _thread.start_new_thread(self._run, locks)
                    self.locks = locks

    def stop(self) -> None:
        with self.changing:
            if self.locks:
                (told_to_stop, stopped), self.locks = self.locks, None
                told_to_stop.release()
                interrupt_stall_wait()
                stopped.acquire()
                time.sleep(INTERVAL_SECONDS / 5)  # For the kernel to end the thread.

    def _run(self, told_to_stop: _thread.LockType, stopped: _thread.LockType) -> None:
        try:
            while told_to_stop.locked():
                # A call that holds the GIL delays its sample, which must count for more.
                weight = wait_for_stall(tuple(self.recorders.values()), INTERVAL_SECONDS)
                for thread, recorder in list(self.recorders.items()):
                    if (samples := recorder.stall_samples()) is not None:
                        self._sample(thread, recorder, samples, weight)
        finally:
            stopped.release()

    def _sample(
        self,
        thread: int,
        recorder: Recorder,
        samples: dict[tuple[Place, ...], float],
        weight: float,
    ) -> None:
        top = sys._current_frames().get(thread)
        lines = ((frame.f_code, line) for frame, line in (walk_stack(top) if top else ()))
        stack = list(takewhile(lambda entry: entry[0] is not RUN_FOREVER, lines))
        if not stack or recorder.stall_samples() is not samples:  # The step has ended.
            return
        users = [
            entry for entry in stack if not entry[0].co_filename.startswith(self.library_folders)
        ]
        for code, _ in reversed(users):
            recorder.suggest(samples, code)
        innermost = dict.fromkeys([*users[:1], stack[0]])
        key = tuple(Place(code.co_qualname, code.co_filename, line) for code, line in innermost)
        samples[key] = samples.get(key, 0) + weight
