"""Loads for a server: wrk, or any command."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import RunError, UsageError
from . import processes

WRK_SUMMARY = """
done = function(summary, latency)
  local e = summary.errors
  print(string.format(
    '{"requests": %d, "errors": %d, "seconds": %f, "p50_seconds": %f, "p99_seconds": %f}',
    summary.requests - e.status, e.connect + e.read + e.write + e.status + e.timeout,
    summary.duration / 1e6, latency:percentile(50) / 1e6, latency:percentile(99) / 1e6))
end
"""


@dataclass(frozen=True)
class Load:
    """What a load did. A figure is None if the load does not tell it."""

    seconds: float
    requests: float | None = None  # Those that succeeded.
    errors: float | None = None
    p50_seconds: float | None = None
    p99_seconds: float | None = None


def run_load(argv: Sequence[str], *, timeout: float | None = None) -> Load:
    """Run a command. Its last line may be a JSON object with any of the fields of Load."""
    try:
        finished = processes.run(argv, timeout=timeout)
    except RunError as error:
        raise RunError(f"the load {error}", error.output) from None
    load = Load(**{"seconds": finished.wall_seconds, **_figures(finished.stdout)})
    if load.requests == 0:
        raise RunError(f"no request succeeded ({load.errors or 0:,.0f} errors)", finished.stderr)
    return load


def _figures(output: str) -> dict[str, float]:
    try:
        summary = json.loads(output.rstrip().rpartition("\n")[2])
    except ValueError:
        return {}
    if not isinstance(summary, dict):
        return {}
    figures = {name: summary[name] for name in Load.__dataclass_fields__ if name in summary}
    for name, value in figures.items():
        if not isinstance(value, int | float) or not 0 <= value < float("inf"):
            raise RunError(f"the load reported {value!r} as its {name}")
    return figures


def require_wrk() -> None:
    if shutil.which("wrk") is None:
        raise UsageError("wrk is not installed (on Debian or Ubuntu: sudo apt install wrk)")


def wrk(url: str, *, seconds: int, connections: int = 32) -> Load:
    """Load `url` from one thread. A reply with a status of 400 or more counts as an error."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "summary.lua")
        script.write_text(WRK_SUMMARY)
        # wrk leaves replies slower than --timeout out of the latencies, so let none be.
        options = f"-t1 -c{connections} -d{seconds}s --timeout {seconds + 1}s".split()
        return run_load(["wrk", *options, "-s", str(script), url], timeout=seconds + 30)
