"""The loop: the C core, joined to asyncio's own set-up code through its private hooks."""

import asyncio
import functools
import os
import select
import socket
import sys
from collections.abc import Callable
from typing import Any, TypeVarTuple

from .. import _core
from .._originals import warn_of_surprises
from .children import Children
from .lookup import Lookup
from .nesting import Nesting
from .observed import Observed
from .private import STOCK_ATTRIBUTES, StockLoop, base_events, format_helpers
from .queues import Queues, SelectorView
from .sendfile import Sendfile
from .servers import Servers
from .sockets import Sockets
from .tls import Tls
from .transports import Transports

_Ts = TypeVarTuple("_Ts")


@_core.adopt_methods
class Loop(
    Transports,
    Tls,
    Servers,
    Sendfile,
    Sockets,
    Lookup,
    Children,
    Observed,
    Queues,
    Nesting,
    _core.LoopCore,
    asyncio.SelectorEventLoop,
):
    """An asyncio event loop whose scheduling, tasks and transports run in C."""

    __module__ = "aioev"
    _csock: Any
    _ssock: Any
    _internal_fds: int
    _read_from_self: Callable[[], None]
    if sys.version_info[:2] == (3, 13):
        # That interpreter calls methods more slowly once the instance has needed its dict.
        __slots__ = (
            *STOCK_ATTRIBUTES,
            "_executor_was_chosen",
            "_lent_timers",
            "_watches_signals",
            "_lookups",
        )

    def __init__(self) -> None:
        self._csock = self._ssock = self._lookups = None
        self._executor_was_chosen = self._watches_signals = False
        warn_of_surprises()
        self._open_core()
        try:
            StockLoop.__init__(self, SelectorView(self))
        except BaseException:
            self._closed = True
            self._close_core()
            raise
        self._has_greenlets = getattr(select.select, "__module__", None) == "gevent.select"

    def close(self) -> None:
        if self.is_running():
            raise RuntimeError("Cannot close a running event loop")
        if self.is_closed():
            return
        try:
            super().close()
        finally:
            self._close_core()
            if self._lookups is not None:
                self._lookups.close()

    def _wait(self, fd: int, seconds: float) -> None:
        """The core's wait, for gevent and for profilers, which must see it in Python."""
        poll = select.poll()
        poll.register(fd, select.POLLIN)
        poll.poll(seconds * 1000)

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
        """Not yet watched: a loop that watches nothing need not poll between busy turns."""
        self._ssock, self._csock = socket.socketpair()
        self._ssock.setblocking(False)
        self._csock.setblocking(False)
        self._internal_fds += 1

    def add_signal_handler(self, sig: int, callback: Callable[[*_Ts], object], *args: *_Ts) -> None:
        if not self._watches_signals and not self.is_closed():
            self._add_reader(self._ssock.fileno(), self._read_from_self)
            self._watches_signals = True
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
