"""The loop: the C core, joined to asyncio's own set-up code through its private hooks."""

import asyncio
import functools
import os
import select
import selectors
import sys
import warnings
from collections.abc import Callable
from typing import Any, NoReturn, TypeVarTuple

from .. import _core
from .children import Children
from .lookup import Lookup
from .observed import Observed
from .private import STOCK_ATTRIBUTES, StockLoop, base_events, format_helpers
from .sendfile import Sendfile
from .servers import Servers
from .sockets import Sockets
from .tls import Tls
from .transports import Transports

_Ts = TypeVarTuple("_Ts")


class _SelectorStandIn:
    """The little that asyncio's inherited code still asks of a selector."""

    def __init__(self, watched_events: Callable[[int], int]) -> None:
        self._watched_events = watched_events

    def get_key(self, fd: int) -> selectors.SelectorKey:
        if not (events := self._watched_events(fd)):
            raise KeyError(f"{fd!r} is not registered")
        return selectors.SelectorKey(fd, fd, events, None)

    def close(self) -> None:
        pass

    @property
    def select(self) -> NoReturn:
        raise RuntimeError(
            "aioev polls in C, so tools that replace the selector's select(), such as looptime, "
            "cannot work on it; use a stock asyncio loop for them"
        )


def _wait_for_greenlets(fd: int, timeout: float) -> None:
    select.select([fd], [], [], timeout)


@functools.cache
def _warn_once_of_stock_tasks() -> None:
    warnings.warn(
        "aioev does not recognise this Python's Future and Task, and uses asyncio's own; "
        "programs run correctly, but task work is slower",
        RuntimeWarning,
        stacklevel=3,
    )


@_core.adopt_methods
class Loop(
    Transports,
    Tls,
    Servers,
    Sockets,
    Sendfile,
    Lookup,
    Children,
    Observed,
    _core.LoopCore,
    asyncio.SelectorEventLoop,
):
    """An asyncio event loop whose scheduling, tasks and transports run in C."""

    __module__ = "aioev"
    if sys.version_info[:2] == (3, 13):
        # That interpreter calls methods more slowly once the instance has needed its dict.
        __slots__ = (*STOCK_ATTRIBUTES, "_executor_was_chosen", "_lookups")

    def __init__(self) -> None:
        self._csock = self._ssock = self._lookups = None
        self._executor_was_chosen = False
        if not _core.layout_verified:
            _warn_once_of_stock_tasks()
        self._open_core()
        StockLoop.__init__(self, _SelectorStandIn(self._watched_events))
        # The queue is in C. Code that would append to it must fail, not be ignored.
        del self._ready
        if getattr(select.select, "__module__", None) == "gevent.select":
            self._outside_wait = _wait_for_greenlets

    def close(self) -> None:
        if self.is_running():
            raise RuntimeError("Cannot close a running event loop")
        if self.is_closed():
            return
        self._ready: list[object] = []  # for asyncio to clear
        try:
            super().close()
        finally:
            self._close_core()
            if self._lookups is not None:
                self._lookups.close()

    # What other libraries look for.

    @property
    def _scheduled(self) -> list[asyncio.TimerHandle]:
        return self._timer_snapshot()

    @_scheduled.setter
    def _scheduled(self, timers: list[asyncio.TimerHandle]) -> None:
        if timers:
            raise AttributeError("aioev keeps its timers in C; _scheduled is only a copy")

    @property
    def _nest_patched(self) -> NoReturn:
        # nest_asyncio looks for this just before it would break the class for the whole process.
        raise ValueError(
            "nest_asyncio cannot patch an aioev loop, whose turn is in C; "
            "use a stock asyncio loop for it"
        )

    # Reports that the core asks for.

    def _report_callback_error(self, handle: Any, exception: BaseException) -> None:
        describe = format_helpers._format_callback_source
        # Later releases show the arguments only in debug mode.
        options = {"debug": self.get_debug()} if describe.__kwdefaults__ else {}
        message = f"Exception in callback {describe(handle._callback, handle._args, **options)}"
        context = {"message": message, "exception": exception, "handle": handle}
        if handle._source_traceback:
            context["source_traceback"] = handle._source_traceback
        self.call_exception_handler(context)

    def _report_slow_callback(self, work: object, seconds: float) -> None:
        if seconds >= self.slow_callback_duration:
            describe = base_events._format_handle if isinstance(work, asyncio.Handle) else repr
            base_events.logger.warning("Executing %s took %.3f seconds", describe(work), seconds)

    # Signals. The core has a waker of its own, so asyncio's socket pair is needed for them alone.

    def _make_self_pipe(self) -> None:
        pass

    def _close_self_pipe(self) -> None:
        if self._csock is not None:
            StockLoop._close_self_pipe(self)

    def add_signal_handler(self, sig: int, callback: Callable[[*_Ts], object], *args: *_Ts) -> None:
        if self._csock is None and not self.is_closed():
            StockLoop._make_self_pipe(self)
        super().add_signal_handler(sig, callback, *args)


def new_batching_loop() -> Loop:
    """Create an aioev loop that sends each turn's small writes together."""
    _send_held_writes_before_forks()
    loop = Loop()
    loop._batches_writes = True
    return loop


@functools.cache
def _send_held_writes_before_forks() -> None:
    """Or parent and child would both send them."""

    def send() -> None:
        if isinstance(loop := asyncio._get_running_loop(), Loop):
            loop._run_deferred()

    os.register_at_fork(before=send)
