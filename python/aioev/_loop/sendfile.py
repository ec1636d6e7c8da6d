"""sendfile() on a native stream. Unlike asyncio's, it watches the socket only when that is full."""

import asyncio
import errno
import socket
import sys
from typing import Any

from .. import _core
from .private import stock
from .sockets import Sockets


class _AnyStream:
    """All that asyncio's check asks of the socket, whose own `type` is slow to read."""

    type = socket.SOCK_STREAM


def _descriptor_of(file: Any) -> int:
    """-1, which no attempt can send from, leaves the file to asyncio."""
    try:
        return int(file.fileno())
    except (AttributeError, OSError):
        return -1


class Sendfile(Sockets):
    _transports: dict[int, Any]

    async def _sendfile_native(
        self, transport: Any, file: Any, offset: int, count: int | None
    ) -> Any:
        if not isinstance(transport, _core.StreamTransport):
            return await stock(self)._sendfile_native(transport, file, offset, count)
        if _core.patched("SENDFILE_HOOK") or _core.patched("SENDFILE", self):
            self._transports[transport._sock_fd] = transport  # where asyncio expects to find it
            try:
                return await stock(self)._sendfile_native(transport, file, offset, count)
            finally:
                self._transports.pop(transport._sock_fd, None)
        stock(self)._check_sendfile_params(_AnyStream, file, offset, count)
        source, most = _descriptor_of(file), min(count or 0, sys.maxsize)
        try:
            sent, is_finished = self._attempt_sendfile(transport, False, source, offset, most)
        except OSError:  # Either it is not the file's turn yet, or this will happen again.
            sent, is_finished = 0, False
        if not is_finished:
            sent = await self._send_rest_of_file(transport, file, source, offset, count, sent)
        await asyncio.sleep(0)  # A run of small files must not starve other work.
        return sent

    async def _send_rest_of_file(
        self, transport: Any, file: Any, source: int, offset: int, count: int | None, sent: int
    ) -> int:
        drained = transport._make_empty_waiter()
        was_reading = transport.is_reading()
        try:
            transport.pause_reading()
            await drained
            if (sock := transport._sock) is None:
                raise ConnectionError("Connection is closed by peer")
            while True:
                most = min(count - sent, sys.maxsize) if count else 0
                try:
                    part, is_finished = self._attempt_sendfile(
                        transport, True, source, offset + sent, most
                    )
                except OSError as error:
                    if sent == 0:
                        break
                    if error.errno == errno.ENOTCONN:
                        raise ConnectionError("socket is not connected", errno.ENOTCONN) from error
                    raise
                sent += part
                if is_finished:
                    return sent
                await self._until_ready(sock, writes=True)
            return await self.sock_sendfile(sock, file, offset, count, fallback=False)
        finally:
            transport._reset_empty_waiter()
            if was_reading:
                transport.resume_reading()
