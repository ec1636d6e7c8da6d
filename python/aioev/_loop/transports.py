"""Where the native transports enter asyncio's set-up code."""

import asyncio
import os
import socket
import stat
from asyncio import constants, trsock
from collections.abc import Callable
from typing import Any

from .. import _core
from .._plain_socket import PlainSocket
from .private import LoopPart, StockLoop, sslproto

_NATIVE_FAMILIES = frozenset({socket.AF_INET, socket.AF_INET6, socket.AF_UNIX})
# The plain number, without the enum that `socket.socket.family` makes of it.
_family_of = PlainSocket.__mro__[1].family.__get__  # type: ignore[attr-defined]

Waiter = asyncio.Future[None] | None


def _is_native(sock: socket.socket) -> bool:
    """Subclasses, mocks and other families keep asyncio's transports, which call their methods."""
    return type(sock) is PlainSocket and _family_of(sock) in _NATIVE_FAMILIES


def _is_native_pipe(pipe: Any) -> bool:
    """Terminals and other devices keep asyncio's transports, as do files, which it refuses."""
    mode = os.fstat(pipe.fileno()).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def _timeout(name: str, seconds: float | None, default: float) -> float:
    if seconds is not None and seconds <= 0:
        raise ValueError(f"{name} should be a positive number, got {seconds}")
    return default if seconds is None else seconds


def _new_session(
    context: Any,
    server_side: bool,
    server_hostname: str | None,
    handshake_timeout: float | None,
    shutdown_timeout: float | None,
) -> tuple[Any, ...]:
    """The last arguments of `_open_tls`."""
    ssl = sslproto.ssl
    if ssl is None:
        raise RuntimeError("stdlib ssl module not available")
    timeouts = (
        _timeout("ssl_handshake_timeout", handshake_timeout, constants.SSL_HANDSHAKE_TIMEOUT),
        _timeout("ssl_shutdown_timeout", shutdown_timeout, constants.SSL_SHUTDOWN_TIMEOUT),
    )
    context = context or sslproto._create_transport_context(server_side, server_hostname)
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    hostname = None if server_side else server_hostname or None
    session = context.wrap_bio(
        incoming, outgoing, server_side=server_side, server_hostname=hostname
    )
    return context, session, incoming, outgoing, *timeouts


def _take_unread_bytes(protocol: Any) -> bytes:
    """A client may send its hello right behind the request for TLS, into the stream's buffer."""
    if (
        not issubclass(type(protocol), asyncio.StreamReaderProtocol)
        or (reader := protocol._stream_reader) is None
    ):
        return b""
    unread = bytes(reader._buffer)
    reader._buffer.clear()
    return unread


class Transports(LoopPart):
    def _make_socket_transport(
        self,
        sock: socket.socket,
        protocol: asyncio.BaseProtocol | None,
        waiter: Waiter = None,
        *,
        extra: dict[str, Any] | None = None,
        server: asyncio.Server | None = None,
        **context: Any,
    ) -> Any:
        if _is_native(sock):
            return self._open_stream(sock, protocol, waiter, extra, server, context.get("context"))
        return StockLoop._make_socket_transport(
            self, sock, protocol, waiter, extra=extra, server=server, **context
        )

    def _make_datagram_transport(
        self,
        sock: socket.socket,
        protocol: asyncio.BaseProtocol,
        address: Any = None,
        waiter: Waiter = None,
        extra: dict[str, Any] | None = None,
    ) -> Any:
        if _is_native(sock):
            return self._open_datagram(sock, protocol, address or None, waiter, extra)
        return StockLoop._make_datagram_transport(self, sock, protocol, address, waiter, extra)

    def _make_read_pipe_transport(
        self, pipe: Any, protocol: asyncio.BaseProtocol, waiter: Waiter = None, extra: Any = None
    ) -> Any:
        if extra is None and _is_native_pipe(pipe):
            return self._open_pipe(pipe, False, protocol, waiter)
        return StockLoop._make_read_pipe_transport(self, pipe, protocol, waiter, extra)

    def _make_write_pipe_transport(
        self, pipe: Any, protocol: asyncio.BaseProtocol, waiter: Waiter = None, extra: Any = None
    ) -> Any:
        if extra is None and _is_native_pipe(pipe):
            return self._open_pipe(pipe, True, protocol, waiter)
        return StockLoop._make_write_pipe_transport(self, pipe, protocol, waiter, extra)

    def _make_ssl_transport(
        self,
        rawsock: socket.socket,
        protocol: asyncio.BaseProtocol,
        sslcontext: Any,
        waiter: Waiter = None,
        **options: Any,
    ) -> Any:
        if not _is_native(rawsock):
            return StockLoop._make_ssl_transport(
                self, rawsock, protocol, sslcontext, waiter, **options
            )
        get = options.get
        session = _new_session(
            sslcontext,
            get("server_side", False),
            get("server_hostname"),
            get("ssl_handshake_timeout"),
            get("ssl_shutdown_timeout"),
        )
        stream = self._open_stream(rawsock, None, None, get("extra"), get("server"), get("context"))
        try:
            return self._open_tls(stream, protocol, waiter, True, b"", *session)
        except BaseException:
            stream.abort()
            raise

    async def start_tls(
        self,
        transport: asyncio.BaseTransport,
        protocol: asyncio.BaseProtocol,
        sslcontext: Any,
        *,
        server_side: bool = False,
        server_hostname: str | None = None,
        ssl_handshake_timeout: float | None = None,
        ssl_shutdown_timeout: float | None = None,
    ) -> Any:
        ssl = sslproto.ssl
        is_native = isinstance(transport, _core.StreamTransport | _core.SslTransport)
        if not (is_native and ssl and isinstance(sslcontext, ssl.SSLContext)):
            return await StockLoop.start_tls(
                self,
                transport,
                protocol,
                sslcontext,
                server_side=server_side,
                server_hostname=server_hostname,
                ssl_handshake_timeout=ssl_handshake_timeout,
                ssl_shutdown_timeout=ssl_shutdown_timeout,
            )
        session = _new_session(
            sslcontext, server_side, server_hostname, ssl_handshake_timeout, ssl_shutdown_timeout
        )
        unread = _take_unread_bytes(protocol) if server_side else b""
        waiter: Waiter = self.create_future()
        secured = self._open_tls(transport, protocol, waiter, False, unread, *session)
        try:
            await waiter  # type: ignore[misc]
        except BaseException:
            transport.close()
            raise
        finally:
            waiter = None  # It holds the exception, whose traceback holds this frame.
        return secured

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
        timeouts = ssl_handshake_timeout, ssl_shutdown_timeout
        if self.get_debug() or not _is_native(sock):
            # asyncio's own accept logs each connection. It still makes native transports.
            arguments = protocol_factory, sock, sslcontext, server, backlog, *timeouts
            StockLoop._start_serving(self, *arguments, *([] if context is None else [context]))
            return

        def secure(stream: asyncio.Transport, protocol: asyncio.BaseProtocol) -> None:
            session = _new_session(sslcontext, True, None, *timeouts)
            self._open_tls(stream, protocol, None, True, b"", *session)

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
                self._start_serving(protocol_factory, sock, sslcontext, server, backlog, *timeouts)

        self._add_reader(
            sock.fileno(),
            self._accept_connections,
            *(sock, sock.proto, backlog, protocol_factory, server),
            *(secure if sslcontext else None, back_off),
            context=None if context is None else context.copy(),
        )

    async def _sendfile_native(
        self, transport: Any, file: Any, offset: int, count: int | None
    ) -> Any:
        if not isinstance(transport, _core.StreamTransport):
            return await StockLoop._sendfile_native(self, transport, file, offset, count)
        drained = transport._lend_socket()
        was_reading = transport.is_reading()
        try:
            transport.pause_reading()
            await drained
            if (sock := transport._sock) is None:
                raise ConnectionError("Connection is closed by peer")
            return await self.sock_sendfile(sock, file, offset, count, fallback=False)
        finally:
            transport._reclaim_socket()
            if was_reading:
                transport.resume_reading()
