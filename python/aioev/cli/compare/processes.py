"""Running a command in a fresh process and reading what it and its descendants cost."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

from .. import scratch
from ..errors import RunError, RunTimeout
from .cpu_clock import own_cpu_seconds

# Stock asyncio's 256 KiB receive buffer makes glibc map and unmap memory for every read in a
# small process. Without these settings every other loop would look better than it is.
FAIR_MALLOC = {"MALLOC_MMAP_THRESHOLD_": "4000000", "MALLOC_TRIM_THRESHOLD_": "64000000"}
KEPT_OUTPUT_BYTES = 1 << 16
SUPERVISOR = Path(__file__).parents[1] / "supervisor.py"


@dataclass(frozen=True)
class Finished:
    status: int  # Negative for a signal, as in subprocess.
    wall_seconds: float
    cpu_seconds: float  # User and system time of every process.
    peak_memory_bytes: int  # Resident, of the largest process.
    left_running: bool  # Whether it left processes that did not end by themselves.
    outlived_by: frozenset[int]  # The processes that were running when it ended.
    stdout: str  # The last KEPT_OUTPUT_BYTES of each.
    stderr: str

    @property
    def ending(self) -> str:
        if self.status < 0:
            return f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"


class Process:
    """A running command and its descendants. Made by `start`."""

    def __init__(
        self,
        supervisor: subprocess.Popen[bytes],
        report: IO[bytes],
        stdout: IO[bytes],
        stderr: IO[bytes],
    ) -> None:
        self._supervisor = supervisor
        self._report = report
        self._stdout = stdout
        self._stderr = stderr

    def is_running(self) -> bool:
        return self._supervisor.poll() is None

    def members(self) -> list[psutil.Process]:
        """The command's process and all its living descendants."""
        return psutil.Process(self._supervisor.pid).children(recursive=True)

    def cpu_seconds(self) -> float:
        """CPU time so far, workers included, alive or not."""
        reaped = psutil.Process(self._supervisor.pid).cpu_times()
        total = reaped.children_user + reaped.children_system
        for member in self.members():
            with suppress(psutil.NoSuchProcess, OSError):  # It ended meanwhile.
                reaped = member.cpu_times()
                total += own_cpu_seconds(member.pid) + reaped.children_user + reaped.children_system
        return total

    def stdout(self) -> str:
        return _tail(self._stdout)

    def stderr(self) -> str:
        return _tail(self._stderr)

    def wait(self, timeout: float | None = None) -> Finished:
        """Wait for the end. Raises subprocess.TimeoutExpired."""
        self._supervisor.wait(timeout)
        if cause := scratch.shortage():  # Its output goes there, and so does the report.
            raise RunError(cause, self.stderr())
        self._report.seek(0)
        report = self._report.read().split()
        if not report:
            raise RunError("could not be started", self.stderr())
        status, wall, cpu, memory, killed, *outlived = report
        return Finished(
            status=int(status),
            wall_seconds=float(wall),
            cpu_seconds=float(cpu),
            peak_memory_bytes=int(memory),
            left_running=bool(int(killed)),
            outlived_by=frozenset(map(int, outlived)),
            stdout=self.stdout(),
            stderr=self.stderr(),
        )

    def stop(self, grace: float = 5) -> Finished:
        """Interrupt the command as Ctrl-C would, and kill it if it outlasts `grace` seconds."""
        self._supervisor.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            return self.wait(grace)
        self._supervisor.terminate()
        return self.wait()


def _tail(file: IO[bytes]) -> str:
    # pread leaves alone the file offset, which the writing process shares.
    offset = max(0, os.fstat(file.fileno()).st_size - KEPT_OUTPUT_BYTES)
    return os.pread(file.fileno(), KEPT_OUTPUT_BYTES, offset).decode(errors="replace")


@contextmanager
def start(
    argv: Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    stdin: Path | None = None,
    keep_stdout: bool = True,
) -> Iterator[Process]:
    """Start a command, with `env` added to the environment. Leaving kills all that is left."""
    with (
        open(stdin or os.devnull, "rb") as source,
        tempfile.TemporaryFile() as report,
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
    ):
        arguments = [str(report.fileno()), str(os.getpid()), *argv]
        supervisor = subprocess.Popen(
            [sys.executable, "-I", "-S", SUPERVISOR, *arguments],
            stdin=source,
            stdout=stdout if keep_stdout else subprocess.DEVNULL,
            stderr=stderr,
            env={**FAIR_MALLOC, **os.environ, **(env or {})},
            pass_fds=[report.fileno()],
            start_new_session=True,  # Ctrl-C is for us to handle.
        )
        try:
            yield Process(supervisor, report, stdout, stderr)
        finally:
            supervisor.terminate()
            supervisor.wait()


def run(
    argv: Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    stdin: Path | None = None,
    keep_stdout: bool = True,
    timeout: float | None = None,
) -> Finished:
    """Run a command to its end. Raises RunError if it fails or outlasts `timeout` seconds."""
    with start(argv, env=env, stdin=stdin, keep_stdout=keep_stdout) as process:
        try:
            finished = process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise RunTimeout(f"timed out after {timeout:g} s", process.stderr()) from None
    if finished.status != 0:
        raise RunError(finished.ending, finished.stderr)
    return finished
