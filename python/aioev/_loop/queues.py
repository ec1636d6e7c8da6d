"""`_ready`, `_scheduled` and `_selector`, for code that schedules or runs a turn as asyncio does.

The queues are in C. These views let a debugger, a tracer or asyncio's own methods use them.
"""

import asyncio
import functools
import heapq
import selectors
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from .. import _core
from .private import LoopPart, StockLoop


class ReadyView:
    """What asyncio and those who patch it use of a deque."""

    def __init__(self, loop: _core.LoopCore) -> None:
        self._loop = loop

    def __len__(self) -> int:
        return self._loop._count_ready()

    def __getitem__(self, index: int) -> asyncio.Handle:
        return self._loop._peek_ready(index + len(self) if index < 0 else index)

    def append(self, handle: asyncio.Handle) -> None:
        _core.LoopCore._add_callback(self._loop, handle)

    def appendleft(self, handle: asyncio.Handle) -> None:
        self._loop._add_callback_first(handle)

    def extend(self, handles: Iterable[asyncio.Handle]) -> None:
        for handle in handles:
            self.append(handle)

    def extendleft(self, handles: Iterable[asyncio.Handle]) -> None:
        for handle in handles:
            self.appendleft(handle)

    def popleft(self) -> asyncio.Handle:
        return self._loop._pop_ready()

    def copy(self) -> deque[asyncio.Handle]:
        return deque(self[index] for index in range(len(self)))

    def clear(self) -> None:
        """A loop that closes drops all its work at once, a moment later."""
        while self and not self._loop._closed:
            self.popleft()


class SelectorView:
    """The little that asyncio's own code still asks of a selector."""

    def __init__(self, loop: _core.LoopCore) -> None:
        vars(self)["_loop"] = loop

    _loop: _core.LoopCore

    def get_key(self, fd: int) -> selectors.SelectorKey:
        if not (events := self._loop._watched_events(fd)):
            raise KeyError(f"{fd!r} is not registered")
        return selectors.SelectorKey(fd, fd, events, None)

    def select(self, timeout: float | None = None) -> list[Any]:
        """The poll queues the callbacks of ready descriptors itself."""
        self._loop._poll(timeout)
        return []

    def close(self) -> None:
        pass

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "select":  # Tools that fake time replace it, and only asyncio's turn calls it.
            setattr(self._loop, "_run_once", functools.partial(StockLoop._run_once, self._loop))  # noqa: B010


class _NamedJob:
    """Work in C, looking like the bound method that asyncio would have queued."""

    def __init__(self, run: Callable[[], None], owner: object, name: str) -> None:
        self._run, self.__self__ = run, owner
        self.__name__, self.__qualname__ = name, f"{type(owner).__name__}.{name}"

    def __call__(self) -> None:
        self._run()


class Queues(LoopPart):
    _lent_timers: list[asyncio.TimerHandle]

    @property
    def _ready(self) -> ReadyView:
        return ReadyView(self)

    @_ready.setter
    def _ready(self, handles: Iterable[asyncio.Handle]) -> None:
        handles = list(handles)
        self._ready.clear()
        self._ready.extend(handles)

    @property
    def _scheduled(self) -> list[asyncio.TimerHandle]:
        """Code that may change the heap gets the timers themselves. Otherwise it is a copy."""
        timers = self._list_timers()
        may_change = self._lent_timers or self._schedules_in_python()
        if not may_change and timers:
            return sorted(timers, key=_core.TimerHandle.when)
        self._has_lent_timers = True
        for timer in filter(self._lend_timer, timers):
            heapq.heappush(self._lent_timers, timer)
        return self._lent_timers

    @_scheduled.setter
    def _scheduled(self, timers: list[asyncio.TimerHandle]) -> None:
        self._lent_timers = timers
        self._has_lent_timers = bool(timers)

    def _has_foreign_timers(self) -> bool:
        """Before a turn in C, take the timers back, unless some are not ours."""
        lent = self._lent_timers
        if any(type(timer) is not _core.TimerHandle for timer in lent):
            return True
        while lent:
            self._take_back_timer(lent[0])
            heapq.heappop(lent)
        self._timer_cancelled_count = 0
        self._has_lent_timers = False
        return False

    def _name_job(self, run: Callable[[], None], owner: object, name: str | None) -> _NamedJob:
        return _NamedJob(run, owner, name or "run")
