"""The sock_*() calls."""

import contextlib
import socket
from typing import TYPE_CHECKING, Any

from .._core import patched
from .private import LoopPart, base_events, stock

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer


class Sockets(LoopPart):
    """A task receives for itself, after any wait, so cancelling it loses nothing."""

    def _check_socket(self, sock: socket.socket) -> None:
        base_events._check_ssl_socket(sock)
        if self.get_debug() and sock.gettimeout() != 0:
            raise ValueError("the socket must be non-blocking")

    async def _until_ready(self, sock: socket.socket, writes: bool = False) -> None:
        ready = self._watch_once(fd := sock.fileno(), writes)
        try:
            await ready
        except BaseException:
            self._end_watch(fd, writes, ready)
            raise

    async def sock_recv(self, sock: socket.socket, n: int) -> bytes:
        if patched("SOCKET_CALLS"):
            return await super().sock_recv(sock, n)
        while (data := self._attempt_recv(sock, n)) is None:
            await self._until_ready(sock)
        return data

    async def sock_recv_into(self, sock: socket.socket, buf: "WriteableBuffer") -> int:
        if patched("SOCKET_CALLS"):
            return await super().sock_recv_into(sock, buf)
        while (count := self._attempt_recv_into(sock, buf)) is None:
            await self._until_ready(sock)
        return count

    async def sock_recvfrom(self, sock: socket.socket, bufsize: int) -> Any:
        if patched("SOCKET_CALLS"):
            return await super().sock_recvfrom(sock, bufsize)
        while (received := self._attempt("recvfrom", sock, bufsize)) is None:
            await self._until_ready(sock)
        return received

    async def sock_recvfrom_into(
        self, sock: socket.socket, buf: "WriteableBuffer", nbytes: int = 0
    ) -> Any:
        if patched("SOCKET_CALLS"):
            return await super().sock_recvfrom_into(sock, buf, nbytes)
        size = nbytes or len(buf)  # type: ignore[arg-type]
        while (received := self._attempt("recvfrom_into", sock, buf, size)) is None:
            await self._until_ready(sock)
        return received

    async def sock_sendall(self, sock: socket.socket, data: "ReadableBuffer") -> None:
        if patched("SOCKET_CALLS"):
            return await super().sock_sendall(sock, data)
        if (count := self._attempt_send(sock, data)) is not None:
            await self._send_rest(sock, memoryview(data).cast("B")[count:])

    async def _send_rest(self, sock: socket.socket, rest: memoryview) -> None:
        """A piece in each turn that finds room, as on asyncio. Waking the task would take two."""

        def send_more() -> None:
            nonlocal rest
            try:
                if (count := 0 if sent.done() else self._attempt_send(sock, rest)) is None:
                    sent.set_result(None)
                rest = rest[count:]
            except Exception as error:
                sent.set_exception(error)

        sent, fd = self.create_future(), sock.fileno()
        self._ensure_fd_no_transport(fd)
        watch = self._add_writer(fd, send_more)
        try:
            await sent
        finally:
            if not watch.cancelled():
                self._remove_writer(fd)

    async def sock_connect(self, sock: socket.socket, address: Any) -> None:
        connected = None if patched("SOCKET_CALLS") else self._attempt_connect(sock, address)
        if connected is None:
            return await super().sock_connect(sock, address)
        if connected:
            return None
        await self._until_ready(sock, writes=True)
        if error := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(error, f"Connect call failed {address}")

    async def _connect_sock(self, failures: list[Any], target: Any, local: Any = None) -> Any:
        """One attempt of create_connection(), which finds the error in `failures`."""
        own_failures: list[OSError] = []
        sock = self._open_socket(*target[:3]) if local is None else None
        try:
            if sock is None:
                return await stock(self)._connect_sock(failures, target, local)
            failures.append(own_failures)
            await self.sock_connect(sock, target[4])
        except BaseException as error:
            if isinstance(error, OSError):
                own_failures.append(error)
            if sock is not None:
                with contextlib.suppress(OSError):
                    sock.close()
            raise
        finally:
            del failures, own_failures  # They hold the error, whose traceback holds this frame.
        return sock

    async def sock_accept(self, sock: socket.socket) -> tuple[socket.socket, Any]:
        if patched("SOCKET_CALLS"):
            return await super().sock_accept(sock)
        while (accepted := self._attempt("accept", sock)) is None:
            await self._until_ready(sock)
        connection, address = accepted
        connection.setblocking(False)
        return connection, address
