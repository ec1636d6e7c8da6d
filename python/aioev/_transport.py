"""The seldom used part of every native transport. The extension makes it their first base."""

import asyncio
import selectors
from asyncio.log import logger
from collections.abc import Callable
from typing import Any

# For a stream whose protocol, or TLS layer, is yet to be made.
NO_PROTOCOL = asyncio.BaseProtocol()


class _UntilSet:
    """A property that a program may assign to. The value goes to the instance's own dict."""

    def __init__(self, read: Callable[[Any], object]) -> None:
        self.read = read

    def __get__(self, transport: object, _: object = None) -> object:
        return self if transport is None else self.read(transport)


class TransportBase:
    __slots__ = ()

    def __repr__(self: Any) -> str:
        state = " closed" if self._is_released else " closing" if self._closing else ""
        start, fd = f"<{type(self).__name__}{state}", self._sock_fd
        if fd < 0:
            return f"{start}>"
        if self._is_released or self._loop.is_closed():
            return f"{start} fd={fd}{'' if self._pipe is None else ' open'}>"
        events = self._loop._watched_events(fd)
        read = "polling" if events & selectors.EVENT_READ else "idle"
        write = "polling" if events & selectors.EVENT_WRITE else "idle"
        return f"{start} fd={fd} read={read} write=<{write}, bufsize={self._buffer_size}>>"

    def _report(self: Any, message: str, exception: BaseException) -> None:
        about = {"transport": self, "protocol": self._protocol}
        self._loop.call_exception_handler({"message": message, "exception": exception, **about})

    def _fatal_error(
        self: Any, exc: BaseException, message: str = "Fatal error on transport"
    ) -> None:
        self._tell_of_failure(message, exc)
        self._force_close(exc)

    def _tell_of_failure(self: Any, message: str, exception: BaseException) -> None:
        """Connections fail all the time, so an OSError is news only from a pipe's reading end."""
        if not (isinstance(exception, OSError) and issubclass(type(self), asyncio.WriteTransport)):
            self._report(message, exception)
        elif self._loop.get_debug():
            logger.debug("%r: %s", self, message, exc_info=exception)

    # More of the private names of asyncio's transports, which libraries use.

    _protocol = property(lambda self: self.get_protocol(), lambda self, new: self.set_protocol(new))
    _conn_lost = _UntilSet(lambda self: self._is_lost)
    _fileno = _UntilSet(lambda self: self._sock_fd)
    _pipe = _UntilSet(lambda self: None if self._is_released else self.get_extra_info("pipe"))
    _server = _UntilSet(lambda self: self._accepted_by)
