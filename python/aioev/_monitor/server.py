"""Answers `aioev top`, on an abstract Unix socket: one that is local and leaves no file.

There is no request. Whoever connects is sent one snapshot as JSON, if they are this process's user
or root, and nothing is ever read. src/profiler/frozen.c answers in plain text when Python cannot.
"""

import _socket
import json
import math
import os
import socket
import struct
import time
from contextlib import closing, suppress

from .. import _core
from .log import warn
from .recording import Recording
from .snapshot import HISTORY_INTERVAL, History
from .threads import Helper, pause, real_select

# A random ending keeps others from taking the name first. Clients find it in /proc/net/unix.
NAME = "aioev-top-{pid}-"

SEND_SECONDS = 0.5

# These two keep any number of clients from taking the GIL from the program.
MOST_TIME_ON_SNAPSHOTS = 0.1
SECONDS_BETWEEN_CLIENTS = 0.001


def peer_of(connection: _socket.socket) -> tuple[int, int]:
    """The process and the user at the other end, as the kernel knows them."""
    layout = struct.Struct("iII")
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, layout.size)
    pid, user, _ = layout.unpack(credentials)
    return pid, user


class Server:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._listener: _socket.socket | None = None
        self.start_afresh()

    def start_afresh(self) -> None:
        self._close_sockets()
        self._has_failed = False
        self._history = History(self._recording)
        self._history_due = 0.0
        self._answer, self._answer_expires = b"", 0.0
        self.helper = Helper(self._serve, self._wake)

    def open(self) -> None:
        if self._listener is not None or self._has_failed:
            return
        listener = None
        try:
            listener = _socket.socket(socket.AF_UNIX)  # gevent replaces socket.socket.
            listener.setblocking(False)
            listener.bind("\0" + NAME.format(pid=os.getpid()) + os.urandom(8).hex())
            listener.listen(socket.SOMAXCONN)
            self._waker = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        except OSError as error:
            if listener is not None:
                listener.close()
            self._has_failed = True
            warn(f"`aioev top` will not be able to see this process: {error}")
        else:
            self._listener = listener
            _core.answer_when_frozen(listener.fileno())

    def close(self) -> None:
        self.helper.stop()
        self._close_sockets()

    def _close_sockets(self) -> None:
        listener, self._listener = self._listener, None
        if listener is not None:
            _core.answer_when_frozen(-1)
            with suppress(OSError):  # The program may have closed every descriptor.
                listener.close()
                os.close(self._waker)

    def _wake(self) -> None:
        if self._listener is not None:
            with suppress(OSError):
                os.eventfd_write(self._waker, 1)

    def _serve(self) -> None:
        if (listener := self._listener) is None:
            self.helper.ask_to_stop()
            return
        if time.monotonic() >= self._history_due:
            self._history_due = time.monotonic() + HISTORY_INTERVAL
            self._history.extend()
        poll = real_select.poll()
        for fd in listener.fileno(), self._waker:
            poll.register(fd, real_select.POLLIN)
        timeout = math.ceil(1000 * max(0, self._history_due - time.monotonic()))
        ready = dict(poll.poll(timeout))
        try:
            if self._waker in ready:
                os.eventfd_read(self._waker)
            elif ready:
                self._send_to_next(listener)
        except OSError:  # Such as too many open files. The client stays in the queue.
            pause(0.1)

    def _send_to_next(self, listener: _socket.socket) -> None:
        fd, _ = listener._accept()  # type: ignore[attr-defined]
        with closing(_socket.socket(fileno=fd)) as client, suppress(OSError):
            if peer_of(client)[1] in (0, os.geteuid()):
                client.settimeout(SEND_SECONDS)
                client.sendall(self._fresh_answer(), socket.MSG_NOSIGNAL)
        pause(SECONDS_BETWEEN_CLIENTS)

    def _fresh_answer(self) -> bytes:
        if time.monotonic() >= self._answer_expires:
            started = time.thread_time()
            self._answer = json.dumps(self._history.snapshot()).encode()
            cost = time.thread_time() - started
            self._answer_expires = time.monotonic() + cost / MOST_TIME_ON_SNAPSHOTS
        return self._answer
