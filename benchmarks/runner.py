"""Measures rows in interleaved rounds, with a fresh process for every sample."""

import argparse
import json
import os
import platform
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from aioev.cli.compare import processes, rounds
from aioev.cli.errors import RunError
from benchmarks import contenders, worker
from benchmarks.contenders import ACCELERATED, AIOFASTNET, FLOOR
from benchmarks.groups import Group
from benchmarks.job import Sample
from benchmarks.results import Outcome, Results
from benchmarks.rows import FREE_THREADED, Row


def new_results(loops: list[str], arguments: argparse.Namespace) -> Results:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = models[0] if models else platform.machine()
    machine = f"{processor}, {os.cpu_count()} cores, Linux {platform.release()}"
    versions = {n: contenders.choose(n).version() for n in loops if n not in (FLOOR, ACCELERATED)}
    settings = {key: vars(arguments)[key] for key in ("rounds", "seconds", "scale", "busy_thread")}
    settings["python"] = platform.python_version() + "t" * FREE_THREADED
    return Results(machine, versions, settings)


def takes_part(contender: str, row: Row, groups: list[Group], named: bool) -> bool:
    if contender == ACCELERATED:
        return named or any(each.subject == ACCELERATED and row in each.rows for each in groups)
    return contender in row.also or contender not in (AIOFASTNET, FLOOR)


def take_sample(command: Sequence[str], timeout: float, **environment: str) -> tuple[Sample, str]:
    """Run a worker, and return its sample and its error output."""
    with tempfile.TemporaryDirectory() as scratch:  # A worker that is killed cannot clean up.
        os.chmod(scratch, 0o711)  # PostgreSQL may run as another user.
        environment |= {"TMPDIR": scratch, "PYTHONPATH": os.pathsep.join(sys.path)}
        # Otherwise a loop in a checkout is compiled on every import, and installed rivals are not.
        environment["PYTHONDONTWRITEBYTECODE"] = ""
        # This warning would follow a failed run's exception, whose last line is shown as the cause.
        environment["PYTHONWARNINGS"] = "ignore:coroutine:RuntimeWarning"
        finished = processes.run(command, env=environment, timeout=timeout)
    return Sample(**json.loads(finished.stdout.splitlines()[-1])), finished.stderr


def measure_row(row: Row, loops: list[str], results: Results) -> None:
    """A contender that fails or hangs is recorded as such, and sits out the later rounds."""
    settings = results.settings
    options = ["--seconds", settings["seconds"], "--scale", settings["scale"]]
    options += ["--busy-thread"] * settings["busy_thread"]
    slowdown = max(1, settings["scale"] / 3) * (3 if settings["busy_thread"] else 1)
    timeout = row.timeout * slowdown + settings["seconds"]
    outcomes = results.outcomes[row.name] = {loop: Outcome() for loop in loops}

    def measure(loop: str) -> None:
        outcome = outcomes[loop]
        if outcome.failure:
            return
        try:
            sample, _ = take_sample(worker.command(row.name, loop, *options), timeout)
            outcome.samples.append(sample)
        except RunError as error:
            last_line = error.output.strip().rpartition("\n")[2]
            outcome.failure = f"{error}: {last_line}" if last_line else str(error)

    for _ in rounds.interleave(loops, measure, runs=settings["rounds"], warmups=0, title=row.name):
        pass
