"""One measured run of the user's program: to its end, or as a server under a load."""

import re
import subprocess
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from ..errors import RunError, UsageError
from ..loops import LoopChoice
from ..program import Program, environment
from . import processes, servers, wrk
from .traffic import Load, run_load

Figures = dict[str, float]

RUN_TIMEOUT = 300
LISTEN_TIMEOUT = 30
WRK_SECONDS = 3
WRK_CONNECTIONS = 32


@dataclass(frozen=True)
class Traffic:
    """Where a server listens and how to load it."""

    description: str
    host: str
    port: int
    load: Callable[[], Load]
    warm_up: Callable[[], object] | None = None  # For each fresh server, before it is measured.


def choose_traffic(options: Namespace) -> Traffic | None:
    if options.url is None and (options.duration or options.connections):
        raise UsageError("--duration and --connections need --url")
    if options.url is not None:
        traffic = wrk_traffic(options)
    elif (options.load is None) != (options.port is None):
        raise UsageError("--load COMMAND and --port PORT go together")
    elif options.load is not None:
        traffic = command_traffic(options)
    else:
        return None
    servers.require_free_port(traffic.host, traffic.port)
    return traffic


def wrk_traffic(options: Namespace) -> Traffic:
    try:
        url = urlsplit(options.url)
        default_port = {"http": 80, "https": 443}[url.scheme]
        port = default_port if url.port is None else url.port
        if not url.hostname or not port:
            raise ValueError(url)
    except (KeyError, ValueError):
        raise UsageError(f"{options.url!r} is not a URL like http://127.0.0.1:8000/") from None
    if options.port not in (None, port):
        raise UsageError(f"--port is {options.port}, but the port of --url is {port}")
    wrk.require_installed()
    seconds = options.duration or WRK_SECONDS
    connections = options.connections or WRK_CONNECTIONS
    return Traffic(
        f"wrk on {options.url} for {seconds} s with {connections} connections",
        url.hostname,
        port,
        load=lambda: wrk.load(options.url, seconds=seconds, connections=connections),
        warm_up=lambda: wrk.load(options.url, seconds=1, connections=connections),
    )


def command_traffic(options: Namespace) -> Traffic:
    if not options.load.strip():
        raise UsageError("--load needs a command")
    # Only a plain first word can be checked without running it. The shell knows its built-ins.
    if name := re.match(r"\s*([\w./-]+)(\s|$)", options.load):
        lookup = ["/bin/sh", "-c", 'command -v -- "$1"', "sh", name[1]]
        if subprocess.run(lookup, stdout=subprocess.DEVNULL).returncode != 0:
            raise UsageError(f"--load: command not found: {name[1]}")
    timeout = options.timeout or RUN_TIMEOUT
    return Traffic(
        options.load,
        "localhost",
        options.port,
        load=lambda: run_load(["/bin/sh", "-c", options.load], timeout=timeout),
    )


@dataclass(frozen=True)
class Trial:
    program: Program
    traffic: Traffic | None
    timeout: float | None
    stdin: Path | None
    notes: Path  # Where the program's processes say which loops they ran.

    def measure(self, loop: LoopChoice) -> Figures:
        """Raises RunError unless the figures are those of a successful run on `loop`."""
        self.notes.write_text("")
        command, env = self.program.command(loop), environment(loop, notes=self.notes)
        if self.traffic:
            return self._serve(command, env, self.traffic)
        finished = processes.run(
            command, env=env, stdin=self.stdin, timeout=self.timeout or RUN_TIMEOUT
        )
        self._require_chosen_loop(finished.stderr)
        return {
            "wall_seconds": finished.wall_seconds,
            "cpu_seconds": finished.cpu_seconds,
            "peak_memory_bytes": finished.peak_memory_bytes,
        }

    def _serve(self, command: Sequence[str], env: dict[str, str], traffic: Traffic) -> Figures:
        with servers.serve(
            command,
            traffic.port,
            host=traffic.host,
            env=env,
            stdin=self.stdin,
            timeout=self.timeout or LISTEN_TIMEOUT,
        ) as server:
            self._require_no_complaint(server.stderr())
            if traffic.warm_up:
                servers.under_load(server, traffic.warm_up)
            load, cpu_seconds = servers.under_load(server, traffic.load)
            servers.require_listening(server, traffic.port)
            self._require_chosen_loop(server.stderr())
            memory = server.stop().peak_memory_bytes
        figures = {name: value for name, value in vars(load).items() if value is not None}
        figures["load_seconds"] = figures.pop("seconds")
        if load.requests:
            figures["requests_per_second"] = load.requests / load.seconds
            figures["cpu_seconds_per_request"] = cpu_seconds / load.requests
        return figures | {"server_cpu_seconds": cpu_seconds, "peak_memory_bytes": memory}

    def _require_no_complaint(self, output: str) -> None:
        for note in self.notes.read_text(encoding="utf-8").splitlines():
            if note != "ok":
                raise RunError(note, output)

    def _require_chosen_loop(self, output: str) -> None:
        self._require_no_complaint(output)
        if not self.notes.stat().st_size:
            raise RunError("the program did not use the loop: it never ran an event loop", output)
