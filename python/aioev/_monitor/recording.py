"""Keeps a recorder on each running loop, for the monitor, for `aioev profile` or for both.

src/profiler/recorder.h describes the part in C. Threads start only once a loop runs, and stop
around a fork, so a server's master process has none and each worker has its own.
"""

import asyncio
import atexit
import gc
import heapq
import math
import os
import site
import sys
import sysconfig
import threading
import time
import warnings
from collections import deque
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

from .. import _core
from .._health import Health
from .._loop import observed
from .._loop.observed import Observed
from .figures import read_tally
from .stalls import Stall, read_stall
from .threads import Helper, real_thread

if TYPE_CHECKING:
    from .log import StallLog
    from .server import Server

LONGEST_STALLS = 100
RECENT_STALLS = 20

# A stall that goes on is reported after this long, and again each time it is ten times as long.
STUCK_SECONDS = 1.0

ASYNCIO_FOLDERS = (*(f"{path}/" for path in asyncio.__path__), f"{__file__.rsplit('/', 2)[0]}/")


def library_folders() -> tuple[str, ...]:
    packages = [path for path in sys.path if str(path).endswith("-packages")]
    folders = {sysconfig.get_path("stdlib"), *site.getsitepackages(), *packages}
    return ("<frozen ", *ASYNCIO_FOLDERS, *(f"{folder}/" for folder in folders))


class Monitor(NamedTuple):
    stall_seconds: float
    log: "StallLog"
    server: "Server"


class Profiler(Protocol):
    @property
    def trace_events(self) -> int: ...
    def note_run(self) -> None: ...


class LoopThread:
    """A thread that runs loops."""

    def __init__(self, recorder: _core.Recorder) -> None:
        self.recorder = recorder
        self.name = ""
        self.started = time.monotonic()
        self.loops: list[Observed] = []  # Those that are running; the last is recorded.
        self.tally = _core.Tally()  # The profiler's, of all its loops.
        self.longest_stalls: list[tuple[float, float, Stall]] = []  # A heap.
        self.recent_stalls: deque[Stall] = deque(maxlen=RECENT_STALLS)
        self.reported_stuck = 0.0, 0.0  # The stall's start, and its length at the time.

    def keep_if_long(self, stall: Stall) -> None:
        is_full = len(self.longest_stalls) == LONGEST_STALLS
        push = heapq.heappushpop if is_full else heapq.heappush
        push(self.longest_stalls, (stall.seconds, stall.start, stall))


class Recording:
    def __init__(self) -> None:
        self.monitor: Monitor | None = None
        self.profiler: Profiler | None = None
        self.libraries = library_folders()
        # Private, but reading it takes no lock, which the GIL's holder might have.
        self.thread_objects = getattr(threading, "_active", {})
        if not _core.find_gil():
            warnings.warn(
                "aioev cannot see this Python's GIL: inside a step, a wait for it will pass for a"
                " blocking call",
                RuntimeWarning,
                stacklevel=4,
            )
        self._start_afresh()
        os.register_at_fork(
            before=self._before_fork,
            after_in_parent=self._after_fork_in_parent,
            after_in_child=self._after_fork_in_child,
        )
        # Python 3.13.5 and others count the threads, for their warning, only after these hooks.
        resume_soon = partial(_core.call_at_next_bytecode, self._resume_helpers)
        os.register_at_fork(after_in_parent=resume_soon)
        atexit.register(self._at_exit)

    def _start_afresh(self) -> None:
        self.threads: dict[int, LoopThread] = {}
        self.changing = real_thread.RLock()
        self._collecting = real_thread.RLock()
        self._has_helpers = self._stopped_for_fork = False
        self._helpers = [
            Helper(work, lambda: _core.allow_watching(False))
            for work in (_core.watch_loops, self._sample)
        ]

    # Runs. These are called in the loop's thread.

    def begin_run(self, loop: Observed) -> None:
        """Or, for a run that is under way, follow a change of monitor."""
        with self.changing:
            ident = real_thread.get_ident()
            if ident not in self.threads:
                if self.monitor is None and self.profiler is None:
                    return
                self.threads[ident] = LoopThread(self._new_recorder())
            thread = self.threads[ident]
            if loop not in thread.loops:
                thread.loops.append(loop)
            self._attach(thread)

    def end_run(self, loop: Observed) -> None:
        thread = self.threads.get(real_thread.get_ident())
        if thread is None or loop not in thread.loops:
            return
        with self.changing:
            thread.loops.remove(loop)
            self._attach(thread)
        self.collect(thread)
        if monitor := self.monitor:
            monitor.log.flush()

    def note_listening(self) -> None:
        if thread := self.threads.get(real_thread.get_ident()):
            thread.recorder.note_listening()

    def _new_recorder(self) -> _core.Recorder:
        events = self.profiler.trace_events if self.profiler else 0
        return _core.Recorder(
            ASYNCIO_FOLDERS, self.libraries, self.thread_objects, bool(self.profiler), events
        )

    def _attach(self, thread: LoopThread) -> None:
        if not thread.loops or (self.monitor is None and self.profiler is None):
            thread.recorder.detach()
            return
        loop, tallies = thread.loops[-1], []
        if self.profiler:
            self.profiler.note_run()
            tallies.append(thread.tally)
        if self.monitor:
            loop._tally = loop._tally or _core.Tally()
            tallies.append(loop._tally)
        thread.name = getattr(self.thread_objects.get(real_thread.get_ident()), "name", "")
        self._start_helpers()
        stall_seconds = self.monitor.stall_seconds if self.monitor else math.inf
        thread.recorder.attach(loop, asyncio.current_task(loop), stall_seconds, *tallies)

    # Switching

    def set_monitor(self, monitor: Monitor | None) -> None:
        if monitor is None:
            self._report_the_rest()
        with self.changing:
            old, self.monitor = self.monitor, monitor
            if old and monitor is None:
                old.log.helper.stop()
                old.server.close()
                if self.profiler is None:
                    self._stop_helpers()
                    with suppress(ValueError):
                        gc.callbacks.remove(_core.note_collection)
        for loop in list(observed.running_loops):
            if loop is asyncio._get_running_loop():
                self.begin_run(loop)
            else:
                with suppress(RuntimeError):  # It has closed meanwhile.
                    loop.call_soon_threadsafe(self._follow_change, loop)

    def _follow_change(self, loop: Observed) -> None:
        if loop in observed.running_loops:
            self.begin_run(loop)

    def _all_helpers(self) -> list[Helper]:
        monitor = self.monitor
        return self._helpers + ([monitor.log.helper, monitor.server.helper] if monitor else [])

    def _start_helpers(self) -> None:
        if _core.note_collection not in gc.callbacks:
            gc.callbacks.append(_core.note_collection)
        if not self._has_helpers:
            _core.allow_watching(True)
        self._has_helpers = True
        if self.monitor:
            self.monitor.server.open()
        for helper in self._all_helpers():
            helper.start()

    def _stop_helpers(self) -> None:
        self._has_helpers = self._stopped_for_fork = False
        for helper in self._all_helpers():
            helper.ask_to_stop()
        for helper in self._all_helpers():
            helper.stop()

    def _before_fork(self) -> None:
        self.changing.acquire()
        had_helpers = self._has_helpers or self._stopped_for_fork
        self._stop_helpers()
        self._stopped_for_fork = had_helpers

    def _after_fork_in_parent(self) -> None:
        self.changing.release()
        if real_thread.get_native_id() != os.getpid():  # The main thread may be asleep.
            self._resume_helpers()

    def _resume_helpers(self) -> None:
        with self.changing:
            if self._stopped_for_fork:
                self._stopped_for_fork = False
                self._start_helpers()

    def _after_fork_in_child(self) -> None:
        _core.forget_parents_loops()
        for thread in self.threads.values():
            for loop in thread.loops:
                loop._tally = None
        self._start_afresh()
        if self.monitor:
            self.monitor.log.start_afresh()
            self.monitor.server.start_afresh()

    def _at_exit(self) -> None:
        self._report_the_rest()
        with self.changing:
            self._stop_helpers()

    def _report_the_rest(self) -> None:
        if monitor := self.monitor:
            own = self.threads.get(real_thread.get_ident())
            if own and own.loops:
                self.begin_run(own.loops[-1])  # Which ends the step that is under way.
            for thread in list(self.threads.values()):
                self.collect(thread)
            monitor.log.flush(is_last=True)

    # Results. These may be called in any thread.

    def health_of(self, loop: Observed) -> Health:
        for thread in list(self.threads.values()):
            if loop in thread.loops:
                thread.recorder.catch_up()
        return Health() if loop._tally is None else read_tally(loop._tally)[0]

    def collect(self, thread: LoopThread) -> None:
        """Hand on the stalls that have ended."""
        with self._collecting:
            monitor = self.monitor
            for stall in map(read_stall, thread.recorder.take_stalls()):
                if self.profiler:
                    thread.keep_if_long(stall)
                if monitor and stall.seconds >= monitor.stall_seconds:
                    thread.recent_stalls.append(stall)
                    monitor.log.add(stall)

    def _sample(self) -> None:
        if not _core.wait_to_sample():
            return
        # All stacks first, before any can move on.
        held = [(thread, thread.recorder.sample()) for thread in list(self.threads.values())]
        for thread, seconds in held:
            self.collect(thread)
            monitor = self.monitor
            if monitor and seconds >= max(STUCK_SECONDS, monitor.stall_seconds):
                self._report_stuck(thread, monitor)

    def _report_stuck(self, thread: LoopThread, monitor: Monitor) -> None:
        if recorded := thread.recorder.current_stall():
            stall = read_stall(recorded)
            start, seconds = thread.reported_stuck
            if stall.seconds >= (10 * seconds if stall.start == start else STUCK_SECONDS):
                thread.reported_stuck = stall.start, stall.seconds
                monitor.log.add(stall, is_stuck=True)


def start_recording() -> Recording:
    if observed.recording is None:
        observed.recording = Recording()
    return observed.recording
