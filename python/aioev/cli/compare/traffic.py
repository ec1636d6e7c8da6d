"""A command that sends traffic to a server, and the figures that it reports."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..errors import RunError
from . import processes


class NoReply(RunError):
    """The load ended before the server had answered anything."""


@dataclass(frozen=True)
class Load:
    """What a load did. A figure is None if the load does not tell it."""

    seconds: float
    requests: float | None = None  # Those that succeeded.
    errors: float | None = None
    p50_seconds: float | None = None
    p99_seconds: float | None = None


def run_load(
    argv: Sequence[str], *, env: Mapping[str, str] | None = None, timeout: float | None = None
) -> Load:
    """Run a command. Its last line may be a JSON object with any of the fields of Load."""
    try:
        finished = processes.run(argv, env=env, timeout=timeout)
    except RunError as error:
        raise type(error)(f"the load {error}", error.output) from None
    load = Load(**{"seconds": finished.wall_seconds, **_figures(finished.stdout)})
    if load.requests == 0 and load.errors:
        raise RunError(f"no request succeeded ({load.errors:,.0f} errors)", finished.stderr)
    if load.requests == 0:
        cause = f"no request succeeded: none was answered within {load.seconds:.1f} s"
        raise NoReply(cause, finished.stderr)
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
    if figures.get("seconds") == 0 and figures.get("requests"):
        raise RunError("the load reported 0 as its seconds")
    return figures
