"""Setting up TLS. The session is made by the user's context, and runs in C."""

import asyncio
import socket
from asyncio import constants
from asyncio.log import logger
from collections.abc import Callable
from typing import Any

from .. import _core
from .._transport import NO_PROTOCOL
from .private import LoopPart, sslproto, stock
from .transports import Waiter, is_native

# How long a closing connection waits for a peer that goes on talking, or for a paused protocol.
LINGER_SECONDS = 0.25

# A closing connection gives up on a peer that has sent this much, which heartbeats do not reach,
# and for this long has taken nothing.
DEAF_BYTES, DEAF_SECONDS = 256 * 1024, 1.0


def _timeout(name: str, seconds: float | None, default: float) -> float:
    if seconds is not None and seconds <= 0:
        raise ValueError(f"{name} should be a positive number, got {seconds}")
    return default if seconds is None else seconds


class Timing:
    """One connection's timeouts. Its transport calls the public methods as it changes phase."""

    __slots__ = (
        "_dropped",
        "_handshake_timeout",
        "_progress_at",
        "_shutdown_timeout",
        "_start",
        "_timer",
        "_unsent",
    )

    def __init__(self, handshake: float | None, shutdown: float | None) -> None:
        self._handshake_timeout = _timeout(
            "ssl_handshake_timeout", handshake, constants.SSL_HANDSHAKE_TIMEOUT
        )
        self._shutdown_timeout = _timeout(
            "ssl_shutdown_timeout", shutdown, constants.SSL_SHUTDOWN_TIMEOUT
        )
        self._timer: asyncio.TimerHandle | None = None
        self._start: float | None = None

    def stop_timer(self, _transport: Any) -> None:
        timer, self._timer = self._timer, None
        if timer is not None:
            timer.cancel()

    def _set_timer(self, transport: Any, seconds: float, then: Callable[[Any], None]) -> None:
        self.stop_timer(transport)
        self._timer = transport._loop.call_later(seconds, then, transport)

    def begin_handshake(self, transport: Any) -> None:
        if transport._loop.get_debug():
            logger.debug("%r starts SSL handshake", transport)
            self._start = transport._loop.time()
        self._set_timer(transport, self._handshake_timeout, self._give_up_handshake)

    def _give_up_handshake(self, transport: Any) -> None:
        error = ConnectionAbortedError(
            f"SSL handshake is taking longer than {self._handshake_timeout} seconds:"
            " aborting the connection"
        )
        if transport._loop.get_debug():
            logger.debug("%r: %s", transport, "Fatal error on transport", exc_info=error)
        transport._force_close(error)

    def end_handshake(self, transport: Any, session: Any) -> None:
        self.stop_timer(transport)
        transport._extra.update(
            peercert=session.getpeercert(),
            cipher=session.cipher(),
            compression=session.compression(),
            ssl_object=session,
        )
        if self._start is not None:
            milliseconds = (transport._loop.time() - self._start) * 1e3
            logger.debug("%r: SSL handshake took %.1f ms", transport, milliseconds)

    def begin_shutdown(self, transport: Any) -> None:
        """And again whenever the peer is seen to have taken data."""
        self._unsent: int = transport._get_unsent_size()
        self._progress_at, self._dropped = transport._loop.time(), 0
        self._set_timer(transport, self._shutdown_timeout, self._check_shutdown)

    def is_peer_deaf(self, transport: Any, dropped: int) -> bool:
        if transport._get_unsent_size() < self._unsent:
            self.begin_shutdown(transport)
        self._dropped += dropped
        seconds: float = transport._loop.time() - self._progress_at
        return self._dropped >= DEAF_BYTES and seconds >= DEAF_SECONDS

    def _check_shutdown(self, transport: Any) -> None:
        if transport._get_unsent_size() < self._unsent:  # The peer is slow, not silent.
            self.begin_shutdown(transport)
        else:
            transport._force_close(TimeoutError("SSL shutdown timed out"))

    def linger(self, transport: Any) -> None:
        self._set_timer(transport, LINGER_SECONDS, _Transport._stop_waiting)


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
    timing = Timing(handshake_timeout, shutdown_timeout)
    context = context or sslproto._create_transport_context(server_side, server_hostname)
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    hostname = None if server_side else server_hostname or None
    session = context.wrap_bio(
        incoming, outgoing, server_side=server_side, server_hostname=hostname
    )
    if server_side and (unread := _take_unread_bytes(upgraded)):
        incoming.write(unread)
    inner = getattr(session, "_sslobj", None) if issubclass(type(session), ssl.SSLObject) else None
    return timing, {"sslcontext": context}, session, inner, incoming, outgoing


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


_Transport: Any = _core.SslTransport
_Transport._ssl_protocol = property(_SslProtocolView)
_Transport.is_reading = lambda self: not self._paused
_Transport.can_write_eof = lambda self: False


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
            return stock(self)._make_ssl_transport(rawsock, protocol, sslcontext, waiter, **options)
        get = options.get
        session = new_session(
            sslcontext,
            get("server_side", False),
            get("server_hostname"),
            get("ssl_handshake_timeout"),
            get("ssl_shutdown_timeout"),
        )
        stream = self._open_stream(
            rawsock, NO_PROTOCOL, None, get("extra"), get("server"), get("context")
        )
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
            return await stock(self).start_tls(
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
        return secured if "ssl_object" in secured._extra else None
