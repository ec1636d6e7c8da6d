"""Where the native accept enters asyncio's Server."""

import asyncio
import socket
from asyncio import constants, trsock
from collections.abc import Callable
from typing import Any

from .private import LoopPart, stock
from .tls import Tls, new_session
from .transports import Transports, is_native


class Servers(LoopPart):
    def _start_serving(
        self,
        protocol_factory: Callable[[], asyncio.BaseProtocol],
        sock: socket.socket,
        sslcontext: Any = None,
        server: asyncio.Server | None = None,
        backlog: int = 100,
        ssl_handshake_timeout: float | None = None,
        ssl_shutdown_timeout: float | None = None,
        context: Any = None,
    ) -> None:
        self._note_listening()
        timeouts = ssl_handshake_timeout, ssl_shutdown_timeout
        arguments = protocol_factory, sock, sslcontext, server, backlog, *timeouts
        contexts = [] if context is None else [context]  # Only Python 3.15 has one.
        name = "_make_ssl_transport" if sslcontext else "_make_socket_transport"
        ours = getattr(Tls if sslcontext else Transports, name)
        is_overridden = getattr(getattr(self, name), "__func__", None) is not ours
        if is_overridden or not is_native(sock):
            stock(self)._start_serving(*arguments, *contexts)
            return

        def stock_accept() -> None:
            self._accept_connection(*arguments, *contexts)  # type: ignore[attr-defined]

        def secure(stream: asyncio.Transport, protocol: asyncio.BaseProtocol) -> None:
            session = new_session(sslcontext, True, None, *timeouts)
            self._open_tls(stream, protocol, None, True, *session)

        def back_off(error: OSError) -> None:
            # The socket stays readable, so watching it would spin.
            self._remove_reader(sock.fileno())
            self.call_later(constants.ACCEPT_RETRY_DELAY, retry)
            message = "socket.accept() out of system resource"
            self.call_exception_handler(
                {"message": message, "exception": error, "socket": trsock.TransportSocket(sock)}
            )

        def retry() -> None:
            if sock.fileno() >= 0:
                self._start_serving(*arguments, *contexts)

        # io/listener.c names these fields.
        listener = (
            *(sock, sock.proto, backlog, protocol_factory, server),
            *(secure if sslcontext else None, back_off, stock_accept),
        )
        self._add_reader(
            sock.fileno(),
            self._accept_connections,
            listener,
            context=None if context is None else context.copy(),
        )
