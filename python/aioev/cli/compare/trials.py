"""One measured run of a contender: to its end, or as a server under a load."""

import resource
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ..errors import DAEMONISED, RunError, UsageError
from ..program import environment
from ..text import count
from . import processes, servers, wrk
from .contenders import Contender, in_shell, require_command
from .notes import Notes
from .request import Request
from .traffic import Load, run_load

Figures = dict[str, float]

RUN_TIMEOUT = 300
LISTEN_TIMEOUT = 30
WRK_SECONDS = 3
WRK_CONNECTIONS = 32
WRK_OPTIONS = ("duration", "connections", "method", "header", "body", "body_file")
SPARE_FILES = 32  # What a server and wrk hold open besides their connections.


@dataclass(frozen=True)
class Traffic:
    """Where a server listens and how to load it."""

    description: str
    host: str
    port: int
    load: Callable[[], Load]
    warm_up: Callable[[], object] | None = None  # For each fresh server, before it is measured.


def choose_traffic(options: Namespace) -> Traffic | None:
    if options.url is None and any(getattr(options, name) is not None for name in WRK_OPTIONS):
        raise UsageError("--duration, --connections, --method, --header and a body need --url")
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
    request = Request.from_options(options)
    if options.port not in (None, request.port):
        raise UsageError(f"--port is {options.port}, but the port of --url is {request.port}")
    wrk.require_installed()
    seconds = options.duration or WRK_SECONDS
    connections = options.connections or WRK_CONNECTIONS
    if connections + SPARE_FILES > (most := resource.getrlimit(resource.RLIMIT_NOFILE)[0]):
        raise UsageError(
            f"{connections:,} connections need more than the {most:,} open files allowed:"
            f" run `ulimit -n {connections + SPARE_FILES}` first"
        )
    return Traffic(
        f"wrk on {request} for {seconds} s with {count(connections, 'connection')}",
        request.host,
        request.port,
        load=lambda: wrk.load(request, seconds=seconds, connections=connections),
        warm_up=lambda: wrk.warm_up(request, connections=connections),
    )


def command_traffic(options: Namespace) -> Traffic:
    require_command("--load", options.load)
    timeout = options.timeout or RUN_TIMEOUT
    return Traffic(
        options.load,
        "localhost",
        options.port,
        load=lambda: run_load(in_shell(options.load), timeout=timeout),
    )


@dataclass(frozen=True)
class Trial:
    traffic: Traffic | None
    timeout: float | None
    stdin: Path | None

    def measure(self, contender: Contender) -> Figures:
        """Raises RunError unless the figures are those of a successful run on the right loop."""
        with closing(Notes()) as notes:
            env = environment(contender.loop, notes=notes.address) if contender.loop else {}
            if self.traffic:
                return self._serve(contender, env, notes, self.traffic)
            return self._run(contender, env, notes)

    def _run(self, contender: Contender, env: dict[str, str], notes: Notes) -> Figures:
        timeout = self.timeout or RUN_TIMEOUT
        finished = processes.run(
            contender.argv, env=env, stdin=self.stdin, keep_stdout=False, timeout=timeout
        )
        require_no_complaint(notes, finished.stderr)
        if has_daemonised(finished, notes):
            raise RunError(DAEMONISED, finished.stderr)
        require_chosen_loop(contender, notes, finished.stderr)
        return {
            "wall_seconds": finished.wall_seconds,
            "cpu_seconds": finished.cpu_seconds,
            "peak_memory_bytes": finished.peak_memory_bytes,
        }

    def _serve(
        self, contender: Contender, env: dict[str, str], notes: Notes, traffic: Traffic
    ) -> Figures:
        with servers.serve(
            contender.argv,
            traffic.port,
            host=traffic.host,
            env=env,
            stdin=self.stdin,
            timeout=self.timeout or LISTEN_TIMEOUT,
        ) as server:
            require_no_complaint(notes, server.stderr())
            if traffic.warm_up:
                servers.under_load(server, traffic.warm_up)
            load, cpu_seconds = servers.under_load(server, traffic.load)
            servers.require_listening(server, traffic.port)
            require_chosen_loop(contender, notes, server.stderr())
            memory = server.stop().peak_memory_bytes
        figures = {name: value for name, value in vars(load).items() if value is not None}
        figures["load_seconds"] = figures.pop("seconds")
        if load.requests:
            figures["requests_per_second"] = load.requests / load.seconds
            figures["cpu_seconds_per_request"] = cpu_seconds / load.requests
        return figures | {"server_cpu_seconds": cpu_seconds, "peak_memory_bytes": memory}


def has_daemonised(finished: processes.Finished, notes: Notes) -> bool:
    """A helper that is left behind does no harm, if the program's own loop had done its work."""
    if not notes.on_chosen_loop:
        return finished.left_running
    return notes.on_chosen_loop <= finished.outlived_by or bool(
        notes.detached & finished.outlived_by
    )


def require_no_complaint(notes: Notes, output: str) -> None:
    notes.collect()
    if notes.complaints:
        raise RunError(notes.complaints[0], output)


def require_chosen_loop(contender: Contender, notes: Notes, output: str) -> None:
    require_no_complaint(notes, output)
    if contender.loop and not notes.on_chosen_loop:
        cause = f"the program did not use the loop: it never ran an event loop in {sys.executable}"
        raise RunError(cause, output)
