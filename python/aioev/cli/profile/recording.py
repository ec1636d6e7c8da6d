"""The profiler's part inside the program: it sends what was recorded as a process ends."""

import atexit
import os
import signal
from contextlib import suppress
from types import FrameType
from typing import NoReturn

from ..._core import limit_sigterm_handler
from ..._monitor.figures import Totals, add_up, find_suspended, read_figures
from ..._monitor.recording import LoopThread, start_recording
from ..._monitor.stalls import read_stall
from ..._monitor.threads import real_thread
from .records import Record, send

TRACE_EVENTS = 200_000  # For each thread.


class Recording:
    def __init__(self, address: str, *, trace: bool) -> None:
        self.address = address
        self.trace = trace
        self.recording = start_recording()
        self.recording.profiler = self
        self.save_at_exit()

    @property
    def trace_events(self) -> int:
        return TRACE_EVENTS if self.trace else 0

    def note_run(self) -> None:
        if signal.getsignal(signal.SIGTERM) == self.save_then_die:
            limit_sigterm_handler(True)

    def finish(self, number: int, thread: LoopThread, *, is_own: bool) -> Record:
        recorder = thread.recorder
        suspended = [find_suspended(recorder, loop)[1] for loop in list(thread.loops)]
        if is_own:
            recorder.detach()
        recorder.catch_up()
        self.recording.collect(thread)
        figures = read_figures(recorder, thread.tally)
        stalls = [stall for *_, stall in thread.longest_stalls]
        work = list(figures.work.items())
        if recorded := recorder.current_stall():  # Another thread's, which will never end.
            stalls.append(stall := read_stall(recorded))
            work.append((stall.work, Totals(1, stall.seconds, stall.seconds)))
        waits = add_up(row for waits in (figures.waits, *suspended) for row in waits.items())
        return Record(
            os.getpid(),
            number,
            thread.started,
            figures._replace(work=add_up(work), waits=waits),
            [stall._replace(is_startup=stall.start < figures.startup_end) for stall in stalls],
            *recorder.events(),
        )

    def save(self) -> None:
        if self.recording.profiler is None:
            return
        threads = enumerate(list(self.recording.threads.items()), 1)
        own = real_thread.get_ident()
        records = [
            self.finish(number, thread, is_own=ident == own) for number, (ident, thread) in threads
        ]
        self.recording.profiler = None
        if records:
            send(self.address, records)

    def save_then_die(self, number: int, frame: FrameType | None) -> None:
        signal.signal(number, signal.SIG_IGN)
        try:
            self.save()
        finally:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    def save_at_exit(self) -> None:
        """Workers seldom reach atexit: they call os._exit, or die of SIGTERM."""
        real_exit = os._exit

        def save_then_exit(status: int) -> NoReturn:
            try:
                self.save()
            finally:
                real_exit(status)

        atexit.register(self.save)
        os._exit = save_then_exit
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            with suppress(ValueError):  # This is not the main thread.
                signal.signal(signal.SIGTERM, self.save_then_die)
                limit_sigterm_handler(False)
