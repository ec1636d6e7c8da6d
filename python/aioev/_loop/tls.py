"""Setting up TLS. The session is made by the user's context, and runs in C."""

import asyncio
import socket
from asyncio import constants
from typing import Any

from .. import _core
from .private import LoopPart, StockLoop, sslproto
from .transports import Waiter, is_native


def _timeout(name: str, seconds: float | None, default: float) -> float:
    if seconds is not None and seconds <= 0:
        raise ValueError(f"{name} should be a positive number, got {seconds}")
    return default if seconds is None else seconds


def new_session(
    context: Any,
    server_side: bool,
    server_hostname: str | None,
    handshake_timeout: float | None,
    shutdown_timeout: float | None,
    upgraded: object = None,
) -> tuple[Any, ...]:
    """The last arguments of `_open_tls`. `upgraded` is the protocol that start_tls() was given."""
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
    if server_side and (unread := _take_unread_bytes(upgraded)):
        incoming.write(unread)
    return context, session, incoming, outgoing, *timeouts


def _take_unread_bytes(protocol: Any) -> bytes:
    """A client may send its hello right behind the request for TLS (python/cpython#142352)."""
    if (
        not issubclass(type(protocol), asyncio.StreamReaderProtocol)
        or (reader := protocol._stream_reader) is None
    ):
        return b""
    unread = bytes(reader._buffer)
    reader._buffer.clear()
    return unread


class _SslProtocolView:
    """What programs read from asyncio's TLS layer, mostly to get at the certificates."""

    __slots__ = ("_app_transport",)

    def __init__(self, transport: Any) -> None:
        self._app_transport = transport

    _extra = property(lambda self: self._app_transport._extra)
    _sslcontext = property(lambda self: self._extra["sslcontext"])
    _sslobj = property(lambda self: self._extra.get("ssl_object"))
    _app_reading_paused = property(lambda self: self._app_transport._paused)


_core.SslTransport._ssl_protocol = property(_SslProtocolView)  # type: ignore[attr-defined]


class Tls(LoopPart):
    def _make_ssl_transport(
        self,
        rawsock: socket.socket,
        protocol: asyncio.BaseProtocol,
        sslcontext: Any,
        waiter: Waiter = None,
        **options: Any,
    ) -> Any:
        if not is_native(rawsock) or _core.patched("TLS_LAYER"):
            return StockLoop._make_ssl_transport(
                self, rawsock, protocol, sslcontext, waiter, **options
            )
        get = options.get
        session = new_session(
            sslcontext,
            get("server_side", False),
            get("server_hostname"),
            get("ssl_handshake_timeout"),
            get("ssl_shutdown_timeout"),
        )
        stream = self._open_stream(rawsock, None, None, get("extra"), get("server"), get("context"))
        try:
            return self._open_tls(stream, protocol, waiter, True, *session)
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
        is_ours = isinstance(transport, _core.StreamTransport | _core.SslTransport)
        is_patched = _core.patched("START_TLS") or _core.patched("TLS_LAYER")
        if is_patched or not (is_ours and ssl and isinstance(sslcontext, ssl.SSLContext)):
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
        if transport.is_closing():
            return None  # as asyncio documents
        timeouts = ssl_handshake_timeout, ssl_shutdown_timeout
        session = new_session(sslcontext, server_side, server_hostname, *timeouts, protocol)
        waiter: Waiter = self.create_future()
        secured = self._open_tls(transport, protocol, waiter, False, *session)
        del session  # OpenSSL is called directly only if nothing else holds the BIOs.
        try:
            await waiter  # type: ignore[misc]
        except BaseException:
            transport.close()
            raise
        finally:
            waiter = None  # It holds the exception, whose traceback holds this frame.
        return secured
