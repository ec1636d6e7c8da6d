"""Threads that the program hardly notices: never joined at exit, deaf to signals, and real ones
under gevent."""

import importlib.util
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

STOP_SECONDS = 1  # A logging handler may never return.


def unpatched(name: str) -> Any:
    """A new copy of a module that is written in C."""
    spec = importlib.util.find_spec(name)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    import _thread as real_thread
    import select as real_select
else:
    real_thread, real_select = unpatched("_thread"), unpatched("select")

__all__ = ["Event", "Helper", "real_select", "real_thread"]


class Event:
    """For one waiter, whose wait clears it."""

    def __init__(self) -> None:
        self._lock = real_thread.allocate_lock()
        self._lock.acquire()

    def set(self) -> None:
        with suppress(RuntimeError):  # It is set already.
            self._lock.release()

    def wait(self, seconds: float = -1) -> bool:
        return self._lock.acquire(timeout=seconds)


def pause(seconds: float) -> None:
    Event().wait(seconds)


class Helper:
    """A thread that calls `work` again and again. `wake` makes a call return soon."""

    def __init__(self, work: Callable[[], object], wake: Callable[[], object]) -> None:
        self._work = work
        self._wake = wake
        self._is_wanted = False
        self._ended: Event | None = None
        self._id = 0

    def start(self) -> None:
        self._is_wanted = True
        if self._ended is None:
            started, self._ended = Event(), Event()
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            try:
                real_thread.start_new_thread(self._run, (started, self._ended))
                started.wait(STOP_SECONDS)  # The next step might never let it have the GIL.
            except RuntimeError:  # The interpreter is shutting down, or may have no more threads.
                self._ended = None
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _run(self, started: Event, ended: Event) -> None:
        self._id = real_thread.get_native_id()
        started.set()
        try:
            while self._is_wanted:
                self._work()
        finally:
            # logging lists a thread that it meets as a dummy, which before 3.13 stays for good.
            vars(threading)["_active"].pop(real_thread.get_ident(), None)
            self._ended = None
            ended.set()

    def ask_to_stop(self) -> None:
        self._is_wanted = False

    def stop(self) -> None:
        """Wait until even the kernel has forgotten the thread: Python warns of a fork otherwise."""
        self.ask_to_stop()
        if (ended := self._ended) is not None:
            self._wake()
            if self._id == real_thread.get_native_id() or not ended.wait(STOP_SECONDS):
                return
        deadline = time.monotonic() + STOP_SECONDS
        while os.path.exists(f"/proc/self/task/{self._id}") and time.monotonic() < deadline:
            pause(0.0001)
        self._id = 0
