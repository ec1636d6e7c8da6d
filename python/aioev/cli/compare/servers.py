"""Starting a server and measuring it under a load."""

import errno
import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import psutil

from ..errors import DAEMONISED, RunError, RunTimeout, UsageError
from .processes import Finished, Process, start

Result = TypeVar("Result")

POLL_SECONDS = 0.02
IDLE_SECONDS = 0.15
LONGEST_SETTLING_SECONDS = 10


def require_free_port(host: str, port: int) -> None:
    """Raise UsageError unless `host` is this machine and nothing listens there on `port`."""
    try:
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot resolve {host!r}: {error}") from None
    local = False
    for family, kind, _, _, address in addresses:
        try:
            with socket.socket(family, kind) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind(address)
            local = True
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise UsageError(f"port {port} is already in use") from None
            if error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                raise UsageError(f"cannot use port {port}: {error.strerror}") from None
    if not local:
        raise UsageError(f"{host} is not an address of this machine")


def listening_ports(server: Process) -> set[int]:
    """The TCP ports that the server's own processes listen on, and their unconnected UDP ports."""
    ports = set()
    for member in server.members():
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):  # It is exiting.
            for each in member.net_connections("inet"):
                waits_for_datagrams = each.type == socket.SOCK_DGRAM and not each.raddr
                if each.laddr and (each.status == psutil.CONN_LISTEN or waits_for_datagrams):
                    ports.add(each.laddr.port)
    return ports


def failure(server: Finished, cause: str) -> RunError:
    daemonised = server.status == 0 and server.left_running
    return RunError(DAEMONISED if daemonised else cause, server.stderr)


def require_running(server: Process, when: str) -> None:
    if not server.is_running():
        finished = server.wait()
        raise failure(finished, f"the server {finished.ending} {when}")


def require_listening(server: Process, port: int) -> None:
    """A dying server loses its sockets a moment before its exit can be seen."""
    if port not in listening_ports(server):
        finished = server.stop()
        raise failure(finished, f"the server stopped listening and {finished.ending}")


def wait_until_listening(server: Process, port: int, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while port not in (ports := listening_ports(server)):
        if time.monotonic() > deadline:
            others = f" (it listens on {', '.join(map(str, sorted(ports)))})" if ports else ""
            cause = f"timed out: the server did not listen on port {port} within {timeout:g} s"
            raise RunTimeout(cause + others, server.stderr())
        time.sleep(POLL_SECONDS)
        require_running(server, f"before it listened on port {port}")


def wait_until_idle(server: Process) -> None:
    """The first worker may listen while others still import: keep that out of the figures."""
    deadline = time.monotonic() + LONGEST_SETTLING_SECONDS
    while time.monotonic() < deadline:
        before = server.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        require_running(server, "before the load")
        if server.cpu_seconds() - before < IDLE_SECONDS / 10:
            return


@contextmanager
def serve(
    argv: Sequence[str],
    port: int,
    *,
    host: str = "localhost",
    env: Mapping[str, str] | None = None,
    stdin: Path | None = None,
    timeout: float = 60,
) -> Iterator[Process]:
    """Start a server and wait until it is ready on `port`. Leaving kills all that is left."""
    try:
        require_free_port(host, port)
    except UsageError as error:
        raise RunError(str(error)) from None
    with start(argv, env=env, stdin=stdin, keep_stdout=False) as server:
        wait_until_listening(server, port, timeout)
        wait_until_idle(server)
        yield server


def under_load(server: Process, load: Callable[[], Result]) -> tuple[Result, float]:
    """Call `load`. Return its result and the CPU seconds that the server used meanwhile."""
    require_running(server, "before the load")
    before = server.cpu_seconds()
    try:
        result = load()
    except RunError as error:
        require_running(server, "under load")
        raise RunError(str(error), server.stderr() + error.output) from None
    cpu_seconds = server.cpu_seconds() - before
    require_running(server, "under load")
    return result, cpu_seconds
