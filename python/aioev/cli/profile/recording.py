"""The profiler's part inside the program: attach recorders, and save them as a process ends."""

import _thread
import asyncio
import atexit
import os
import pickle
import signal
import site
import sys
import sysconfig
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FrameType
from typing import NoReturn

from ... import Loop, Stats
from ..._core import Recorder
from .records import Place, Record, Stall, Totals
from .sampler import Sampler

TRACE_EVENTS = 200_000  # For each thread.
ASYNCIO_FOLDERS = (f"{Path(asyncio.__file__).parent}/", f"{Path(__file__).parents[2]}/")


def library_folders() -> tuple[str, ...]:
    packages = [path for path in sys.path if str(path).endswith("-packages")]
    folders = {sysconfig.get_path("stdlib"), *site.getsitepackages(), *packages}
    return ("<frozen ", *ASYNCIO_FOLDERS, *(f"{folder}/" for folder in folders))


@dataclass
class LoopThread:
    """A thread that runs loops, one at a time."""

    recorder: Recorder
    started: float
    busy: float = 0
    idle: float = 0
    current: tuple[Loop, Stats] | None = None

    def begin_run(self, loop: Loop) -> None:
        loop._record_into(self.recorder)
        self.current = loop, loop.stats()

    def end_run(self) -> None:
        current, self.current = self.current, None
        if current:
            before, after = current[1], current[0].stats()
            self.busy += after.busy_time - before.busy_time
            self.idle += after.idle_time - before.idle_time

    def finish(self, thread: int) -> Record:
        sites, stalls, turns, longest_turn, events, dropped = self.recorder.finish()
        self.end_run()
        places = [name_site(label, is_asyncio) for label, is_asyncio, *_ in sites]
        return Record(
            process=os.getpid(),
            thread=thread,
            started=self.started,
            busy=self.busy,
            idle=self.idle,
            places=places,
            totals=[Totals(*figures[2:]) for figures in sites],
            stalls=[
                Stall(
                    places[index],
                    start,
                    seconds,
                    places[await_index]._replace(line=line) if places[await_index].file else None,
                    max(samples, key=samples.__getitem__) if samples else (),
                )
                for index, start, seconds, await_index, line, samples in stalls
            ],
            turns=[(total / count, count) for count, total in turns if count],
            longest_turn=longest_turn,
            events=events,
            dropped_events=dropped,
        )


def name_site(label: CodeType | str | None, is_asyncio: bool) -> Place:
    if label is None:
        return Place("(other work)")
    if is_asyncio:
        return Place("(asyncio itself)")
    if isinstance(label, str):
        return Place(label)
    name = "(import)" if label.co_name == "<module>" else label.co_qualname
    return Place(name, label.co_filename, label.co_firstlineno)


class Recording:
    def __init__(self, folder: str, *, trace: bool) -> None:
        self.folder = folder
        self.trace = trace
        self.libraries = library_folders()
        self.start_afresh()
        os.register_at_fork(
            before=lambda: self.sampler.stop(),  # Python warns of a fork with threads running.
            after_in_parent=lambda: self.sampler.resume(),
            after_in_child=self.start_afresh,
        )
        self.save_at_exit()

    def start_afresh(self) -> None:
        self.threads: dict[int, LoopThread] = {}
        self.sampler = Sampler(self.libraries)

    def watch(self, loop: asyncio.AbstractEventLoop | None) -> None:
        """Called in a loop's thread as a run begins, and with None as it ends."""
        ident = _thread.get_ident()
        if ident in self.threads:
            self.threads[ident].end_run()
        if isinstance(loop, Loop):
            if ident not in self.threads:
                recorder = Recorder(
                    ASYNCIO_FOLDERS, self.libraries, TRACE_EVENTS if self.trace else 0
                )
                self.threads[ident] = LoopThread(recorder, time.monotonic())
                self.sampler.add(ident, recorder)
            self.threads[ident].begin_run(loop)

    def save(self) -> None:
        threads, self.threads = self.threads, {}
        for number, thread in enumerate(list(threads.values()), 1):
            record = thread.finish(number)
            # The folder is gone if this process has outlived the command.
            with suppress(FileNotFoundError):
                descriptor, path = tempfile.mkstemp(dir=self.folder)
                with open(descriptor, "wb") as file:
                    pickle.dump(record, file)
                os.rename(path, f"{path}.record")

    def save_at_exit(self) -> None:
        """Workers seldom reach atexit: they call os._exit, or die of SIGTERM."""
        real_exit = os._exit

        def save_then_exit(status: int) -> NoReturn:
            try:
                self.save()
            finally:
                real_exit(status)

        def save_then_die(number: int, frame: FrameType | None) -> None:
            signal.signal(number, signal.SIG_IGN)
            try:
                self.save()
            finally:
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)

        atexit.register(self.save)
        os._exit = save_then_exit
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            with suppress(ValueError):  # This is not the main thread.
                signal.signal(signal.SIGTERM, save_then_die)
