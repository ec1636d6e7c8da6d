"""sendfile() on a native stream. Unlike asyncio's, it watches the socket only when that is full."""

import asyncio
import errno
import socket
import sys
from typing import Any

from .. import _core
from .private import LoopPart, StockLoop


class _AnyStream:
    """All that asyncio's check asks of the socket, whose own `type` is slow to read."""

    type = socket.SOCK_STREAM


class Sendfile(LoopPart):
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
            sent = await self._send_regular_file(sock, file, offset, count)
            if sent is None:
                return await self.sock_sendfile(sock, file, offset, count, fallback=False)
        finally:
            transport._reclaim_socket()
            if was_reading:
                transport.resume_reading()
        await asyncio.sleep(0)  # A run of small files must not starve other work.
        return sent

    async def _send_regular_file(
        self, sock: socket.socket, file: Any, offset: int, count: int | None
    ) -> int | None:
        """Returns None, with nothing sent, to leave it to asyncio."""
        if _core.patched("SENDFILE", self):
            return None
        StockLoop._check_sendfile_params(self, _AnyStream, file, offset, count)
        try:
            source = file.fileno()
        except (AttributeError, OSError):
            return None
        sent = 0
        while True:
            wanted = min(count - sent, sys.maxsize) if count else 0
            try:
                part, is_finished = self._attempt_sendfile(sock, source, offset + sent, wanted)
            except OSError as error:
                if sent == 0:
                    return None
                if error.errno == errno.ENOTCONN:
                    raise ConnectionError("socket is not connected", errno.ENOTCONN) from error
                raise
            sent += part
            if is_finished:
                return sent
            await self._writable(sock)
