"""Show where each app's CPU time goes, and count what it asks of the system per request."""

import argparse
import asyncio
import functools
import importlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from aioev.cli.errors import RunError, UsageError
from aioev.cli.tables import format_number, make_console, print_table
from benchmarks import contenders, groups, worker
from benchmarks.runner import take_sample

OWNERS = ("loop", "asyncio", "kernel", "OpenSSL", "app", "unknown")
TIMEOUT = 600


def record(command: list[str], options: str, fields: str) -> tuple[str, int]:
    """Return perf's events in the main thread during the measured part, and its operations."""
    with tempfile.NamedTemporaryFile(suffix=".data") as data:
        perf = ["perf", "record", "-q", "-N", "--no-inherit", "-k", "monotonic", "-o", data.name]
        sample, _ = take_sample([*perf, *options.split(), *command], TIMEOUT)
        window = f"{sample.started:f},{sample.started + sample.wall_seconds:f}"
        script = ["perf", "script", "--no-inline", "-i", data.name, "--time", window, "-F", fields]
        events = subprocess.run(script, check=True, capture_output=True, text=True).stdout
    Path(f"/tmp/perf-{sample.pid}.map").unlink(missing_ok=True)  # Python's -X perf wrote it.
    return events, sample.operations


def owner(stack: str, loop_folder: str) -> str:
    """The interpreter and libc work for their caller, so the innermost other frame decides."""
    for frame in stack.splitlines():
        if "[kernel" in frame:
            return "kernel"
        if "/libssl." in frame or "/libcrypto." in frame:
            return "OpenSSL"
        if os.path.dirname(asyncio.__file__) + "/" in frame or "/_asyncio.cpython" in frame:
            return "asyncio"
        if loop_folder in frame or "/libev." in frame:
            return "loop"
        if "py::" in frame or "-packages/" in frame:
            return "app"
    return "unknown"


def cpu_shares(row: str, loop: str) -> list[float]:
    python, *arguments = worker.command(row, loop, "--seconds", 2)
    sampling = "-e cpu-clock -F 1500 --call-graph dwarf,8192"
    events, _ = record([python, "-X", "perf", *arguments], sampling, "ip,sym,dso")
    folder = importlib.import_module(contenders.choose(loop).package).__path__[0] + "/"
    owners = Counter(owner(stack, folder) for stack in events.strip().split("\n\n"))
    return [owners[name] / owners.total() for name in OWNERS]


def kernel_events(event: str, row: str, loop: str) -> float:
    command = worker.command(row, loop, "--seconds", 0.5)
    events, operations = record(command, f"-e {event} -c 1 -m 8M", "time")
    return len(events.splitlines()) / operations


def allocations(row: str, loop: str) -> float:
    """The difference between a short run and a longer one leaves start-up out."""
    totals = []
    for batches in (1, 3):
        command = worker.command(row, loop, "--batches", batches)
        valgrind = ["valgrind", "--undef-value-errors=no", "--num-callers=1", "--leak-check=no"]
        sample, log = take_sample([*valgrind, *command], TIMEOUT, PYTHONMALLOC="malloc")
        counted = re.findall(rf"=={sample.pid}== +total heap usage: ([\d,]+) allocs", log)[0]
        totals.append((int(counted.replace(",", "")), sample.operations))
    (few_allocations, few_operations), (many_allocations, many_operations) = totals
    return (many_allocations - few_allocations) / (many_operations - few_operations)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.breakdown", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="groups or rows (default: apps)")
    parser.add_argument("--loop", default=contenders.AIOEV, help="(default: aioev)")
    parser.add_argument("--allocations", action="store_true", help="count them; this is slow")
    arguments = parser.parse_args()
    chosen = groups.select(arguments.names or ["apps"])
    if sys.version_info < (3, 12):
        raise UsageError("perf can name Python's frames only from Python 3.12")
    for tool in ["perf"] + ["valgrind"] * arguments.allocations:
        if shutil.which(tool) is None:
            raise UsageError(f"{tool} is not installed")
    counts: dict[str, Callable[[str, str], float]] = {
        "system calls": functools.partial(kernel_events, "raw_syscalls:sys_enter"),
        "wake-ups": functools.partial(kernel_events, "sched:sched_waking"),
    }
    if arguments.allocations:
        counts["allocations"] = allocations
    lines = [
        [
            row.title,
            *(f"{share:.1%}" for share in cpu_shares(row.name, arguments.loop)),
            *(format_number(count(row.name, arguments.loop)) for count in counts.values()),
        ]
        for group in chosen
        for row in group.rows
    ]
    print_table(make_console(), [f"On {arguments.loop}", *OWNERS, *counts], lines)


if __name__ == "__main__":
    try:
        main()
    except UsageError as error:
        sys.exit(f"benchmarks: {error}")
    except RunError as error:
        sys.exit(f"{error.output}benchmarks: a run {error}")
