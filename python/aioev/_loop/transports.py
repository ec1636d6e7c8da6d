"""Where the native socket and pipe transports enter asyncio's set-up code."""

import asyncio
import os
import socket
import stat
from typing import Any

from .. import _core
from .._originals import PlainSocket
from .private import LoopPart, stock

_NATIVE_FAMILIES = frozenset({socket.AF_INET, socket.AF_INET6, socket.AF_UNIX})
# The plain number, without the enum that `socket.socket.family` makes of it.
_family_of = PlainSocket.__mro__[1].family.__get__  # type: ignore[attr-defined]

Waiter = asyncio.Future[None] | None


def is_native(sock: socket.socket) -> bool:
    """Subclasses, mocks and other families keep asyncio's transports, which call their methods."""
    is_plain = type(sock) is PlainSocket and _family_of(sock) in _NATIVE_FAMILIES
    return is_plain and not _core.patched("SOCKET_SETUP") and not _core.patched("TRANSPORT")


class Transports(LoopPart):
    def _make_socket_transport(
        self,
        sock: socket.socket,
        protocol: asyncio.BaseProtocol,
        waiter: Waiter = None,
        *,
        extra: dict[str, Any] | None = None,
        server: asyncio.Server | None = None,
        **context: Any,
    ) -> Any:
        if is_native(sock):
            return self._open_stream(sock, protocol, waiter, extra, server, context.get("context"))
        return stock(self)._make_socket_transport(
            sock, protocol, waiter, extra=extra, server=server, **context
        )

    def _make_datagram_transport(
        self,
        sock: socket.socket,
        protocol: asyncio.BaseProtocol,
        address: Any = None,
        waiter: Waiter = None,
        extra: dict[str, Any] | None = None,
    ) -> Any:
        if is_native(sock):
            return self._open_datagram(sock, protocol, address or None, waiter, extra)
        return stock(self)._make_datagram_transport(sock, protocol, address, waiter, extra)

    def _make_read_pipe_transport(
        self, pipe: Any, protocol: asyncio.BaseProtocol, waiter: Waiter = None, extra: Any = None
    ) -> Any:
        return self._make_pipe_transport(False, pipe, protocol, waiter, extra)

    def _make_write_pipe_transport(
        self, pipe: Any, protocol: asyncio.BaseProtocol, waiter: Waiter = None, extra: Any = None
    ) -> Any:
        return self._make_pipe_transport(True, pipe, protocol, waiter, extra)

    def _make_pipe_transport(
        self, writes: bool, pipe: Any, protocol: asyncio.BaseProtocol, waiter: Waiter, extra: Any
    ) -> Any:
        """A terminal is left to asyncio, as is a file that it refuses."""
        fd = pipe.fileno()
        kind = stat.S_IFMT(os.fstat(fd).st_mode)
        if kind not in (stat.S_IFIFO, stat.S_IFSOCK) or _core.patched("PIPE_TRANSPORT"):
            make = (
                stock(self)._make_write_pipe_transport
                if writes
                else stock(self)._make_read_pipe_transport
            )
            return make(pipe, protocol, waiter, extra)
        os.set_blocking(fd, False)
        return self._open_pipe(pipe, fd, writes, protocol, waiter, {**(extra or {}), "pipe": pipe})
