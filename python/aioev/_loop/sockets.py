"""The sock_*() calls and name lookup."""

import socket
from typing import TYPE_CHECKING, Any

from .._plain_socket import PlainSocket
from .private import LoopPart, base_events

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer


def _is_numeric(host: object, port: object) -> bool:
    if isinstance(host, bytes):
        host = host.decode("latin-1")
    if not isinstance(host, str) or not (port is None or isinstance(port, int) or _is_digits(port)):
        return False
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.inet_pton(family, host.partition("%")[0] if ":" in host else host)
    except (OSError, ValueError):
        return False
    return True


def _is_digits(port: object) -> bool:
    return isinstance(port, str | bytes) and port.isdigit()


def _needs_no_lookup(sock: socket.socket, address: Any) -> bool:
    """Whether asyncio's resolver would leave the address as it is."""
    return (
        type(sock) is PlainSocket
        and type(address) is tuple
        and len(address) in (2, 4)
        and type(address[0]) is str
        and type(address[1]) is int
        and (":" in address[0]) == (len(address) == 4)
        and "%" not in address[0]
        and _is_numeric(address[0], address[1])
    )


class Sockets(LoopPart):
    """Each call makes its system call itself, after any wait, so cancelling it loses nothing."""

    def _check_socket(self, sock: socket.socket) -> None:
        base_events._check_ssl_socket(sock)
        if self.get_debug() and sock.gettimeout() != 0:
            raise ValueError("the socket must be non-blocking")

    async def sock_recv(self, sock: socket.socket, n: int) -> bytes:
        while (data := self._attempt_recv(sock, n)) is None:
            await self._readable(sock)
        return data

    async def sock_recv_into(self, sock: socket.socket, buf: "WriteableBuffer") -> int:
        while (count := self._attempt_recv_into(sock, buf)) is None:
            await self._readable(sock)
        return count

    async def sock_recvfrom(self, sock: socket.socket, bufsize: int) -> Any:
        while (received := self._attempt("recvfrom", sock, bufsize)) is None:
            await self._readable(sock)
        return received

    async def sock_recvfrom_into(
        self, sock: socket.socket, buf: "WriteableBuffer", nbytes: int = 0
    ) -> Any:
        while (received := self._attempt("recvfrom_into", sock, buf, nbytes)) is None:
            await self._readable(sock)
        return received

    async def sock_sendall(self, sock: socket.socket, data: "ReadableBuffer") -> None:
        while (rest := self._attempt_send(sock, data)) is not None:
            data = rest
            await self._writable(sock)

    async def sock_sendto(self, sock: socket.socket, data: "ReadableBuffer", address: Any) -> Any:
        while (count := self._attempt("sendto", sock, data, address)) is None:
            await self._writable(sock)
        return count

    async def sock_connect(self, sock: socket.socket, address: Any) -> None:
        if self.get_debug() or not _needs_no_lookup(sock, address):
            return await super().sock_connect(sock, address)
        try:
            return sock.connect(address)
        except (BlockingIOError, InterruptedError):
            pass
        await self._writable(sock)
        if error := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(error, f"Connect call failed {address}")

    async def sock_accept(self, sock: socket.socket) -> tuple[socket.socket, Any]:
        while (accepted := self._attempt("accept", sock)) is None:
            await self._readable(sock)
        connection, address = accepted
        connection.setblocking(False)
        return connection, address

    async def getaddrinfo(
        self,
        host: bytes | str | None,
        port: bytes | str | int | None,
        *,
        family: int = 0,
        type: int = 0,
        proto: int = 0,
        flags: int = 0,
    ) -> Any:
        if _is_numeric(host, port) and not self.get_debug():
            return socket.getaddrinfo(host, port, family, type, proto, flags)  # only parses
        return await super().getaddrinfo(
            host, port, family=family, type=type, proto=proto, flags=flags
        )
