"""What a profiled process hands to the command, and how.

It goes over an abstract Unix socket, which needs no room on a disk and is still within reach after
setuid() or chroot(). Anyone may connect to that, so a sender first gives a key.
"""

import _socket
import hmac
import os
import pickle
import socket
import socketserver
import threading
from contextlib import closing, suppress
from typing import Any, NamedTuple

from ..._health import Health, Lag
from ..._monitor.figures import Figures, Holder, Totals
from ..._monitor.stalls import Place, Stall

TIMEOUT_SECONDS = 30


class Record(NamedTuple):
    """The loops of one thread."""

    process: int
    thread: int
    started: float
    figures: Figures
    stalls: list[Stall]
    events: bytes
    dropped_events: int


def send(address: str, records: list[Record]) -> None:
    """Return once the command has them. It is gone if this process has outlived it."""
    name, key = address.split()
    with suppress(ConnectionError), closing(_socket.socket(socket.AF_UNIX)) as connection:
        connection.settimeout(TIMEOUT_SECONDS)
        connection.connect(f"\0{name}")
        connection.sendall(key.encode() + pickle.dumps(records), socket.MSG_NOSIGNAL)
        connection.recv(1)


class RecordUnpickler(pickle.Unpickler):
    """Makes nothing but records: the program may have given up rights that the command has."""

    def find_class(self, module: str, name: str) -> Any:
        for kind in Record, Figures, Health, Lag, Holder, Totals, Place, Stall:
            if (kind.__module__, kind.__name__) == (module, name):
                return kind
        raise pickle.UnpicklingError(f"{module}.{name} is no part of a record")


class Receiver(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self) -> None:
        name, self.key = f"aioev-profile-{os.urandom(8).hex()}", os.urandom(16).hex()
        super().__init__(f"\0{name}", socketserver.BaseRequestHandler)
        self.address = f"{name} {self.key}"
        self.records: list[Record] = []

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, args=[None], daemon=True).start()

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.settimeout(TIMEOUT_SECONDS)
        # A process may be killed as it sends.
        with suppress(OSError, EOFError, pickle.UnpicklingError), request.makefile("rb") as stream:
            if hmac.compare_digest(stream.read(len(self.key)), self.key.encode()):
                self.records.extend(RecordUnpickler(stream).load())
