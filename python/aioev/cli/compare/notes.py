"""Where a program's processes say which loops they ran. startup/sitecustomize.py sends them."""

import secrets
import socket
from contextlib import suppress

LONGEST_NOTE = 4096


class Notes:
    def __init__(self) -> None:
        name = f"aioev-{secrets.token_hex(8)}"
        self._password = secrets.token_hex(16)  # Any user can connect to a socket without a path.
        self.address = f"{name} {self._password}"
        self.on_chosen_loop: set[int] = set()  # Process ids.
        self.detached: set[int] = set()  # Those that ran a loop after setsid, as daemons do.
        self.complaints: list[str] = []
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"\0{name}")
        self._listener.listen(socket.SOMAXCONN)
        self._listener.setblocking(False)

    def collect(self) -> None:
        """Take in what has arrived."""
        with suppress(BlockingIOError):
            while True:
                with self._listener.accept()[0] as connection, suppress(OSError):
                    connection.settimeout(1)  # The note follows the connection at once.
                    self._add(connection.recv(LONGEST_NOTE).decode(errors="replace"))

    def _add(self, note: str) -> None:
        if not note.startswith(f"{self._password} "):
            return
        _, process, line = note.split(" ", 2)
        if line == "detached":
            self.detached.add(int(process))
        elif line == "ok":
            self.on_chosen_loop.add(int(process))
        else:
            self.complaints.append(line)

    def close(self) -> None:
        self._listener.close()
