"""Measures rows in interleaved rounds, with a fresh process for every sample."""

import argparse
import json
import math
import os
import platform
import re
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from aioev.cli.compare import processes
from aioev.cli.errors import RunError
from benchmarks import contenders, worker
from benchmarks.contenders import (
    ACCELERATED,
    AIOEV,
    EXTRAS,
    FLOOR,
    NOT_RIVALS,
    STOCK,
    TUNED,
    VARIANTS_OF_AIOEV,
)
from benchmarks.groups import Group
from benchmarks.job import Sample
from benchmarks.results import PROMPT_RIVAL, RIVAL, Outcome, Results, resolve
from benchmarks.rows import FREE_THREADED, ROWS, Row

# When time is short, a rival that is this far behind after so many rounds sits out the rest.
FAR_BEHIND = 1.1
ROUNDS_FOR_ALL = 2


def new_results(loops: list[str], arguments: argparse.Namespace) -> Results:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = models[0] if models else platform.machine()
    machine = f"{processor}, {os.cpu_count()} cores, Linux {platform.release()}"
    versions = {
        n: contenders.choose(n).version()
        for n in loops
        if n not in (FLOOR, TUNED, *VARIANTS_OF_AIOEV)
    }
    settings = {key: vars(arguments)[key] for key in ("rounds", "seconds", "scale", "busy_thread")}
    settings["python"] = platform.python_version() + "t" * FREE_THREADED
    return Results(machine, versions, settings)


def takes_part(contender: str, row: Row, groups: list[Group], named: bool) -> bool:
    if contender in row.also or (named and contender in VARIANTS_OF_AIOEV):
        return True
    if contender == ACCELERATED:
        return any(each.subject == ACCELERATED and row in each.rows for each in groups)
    return contender not in EXTRAS and (named or contender not in row.without)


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


def sample_row(row: Row, loop: str, results: Results) -> Sample:
    settings = results.settings
    seconds = settings["seconds"] or row.seconds
    options = ["--seconds", seconds, "--scale", settings["scale"]]
    options += ["--busy-thread"] * settings["busy_thread"]
    if row.half_of:
        options += ["--rate", fixed_rate(row, results)]
    if loop == TUNED:
        loop, options = resolve(RIVAL, results.figures(row)), [*options, "--tuned"]
        if loop == RIVAL:
            raise RunError("has no rival to run")
    slowdown = max(1, settings["scale"] / 3) * (3 if settings["busy_thread"] else 1)
    timeout = row.timeout * slowdown + seconds
    return take_sample(worker.command(row.name, loop, *options), timeout)[0]


def fixed_rate(row: Row, results: Results) -> float:
    if row.name not in results.rates:
        saturated = ROWS[row.half_of]
        earlier = results.outcome(saturated, STOCK) or Outcome()
        sample = earlier.samples[0] if earlier.samples else sample_row(saturated, STOCK, results)
        results.rates[row.name] = sample.operations / sample.wall_seconds / 2
    return results.rates[row.name]


def measure_round(row: Row, loops: list[str], number: int, results: Results) -> None:
    """A contender that fails or hangs is recorded as such, and sits out the later rounds."""
    outcomes = results.outcomes.setdefault(row.name, {loop: Outcome() for loop in loops})
    first = number % len(loops)  # The order rotates, so that none is always first.
    for loop in loops[first:] + loops[:first]:
        if not (outcome := outcomes[loop]).failure:
            try:
                outcome.samples.append(sample_row(row, loop, results))
            except RunError as error:
                last_line = error.output.strip().rpartition("\n")[2]
                outcome.failure = f"{error}: {last_line}" if last_line else str(error)


def decides_a_ratio(contender: str, row: Row, results: Results) -> bool:
    if contender in NOT_RIVALS:
        return contender in (AIOEV, *VARIANTS_OF_AIOEV)
    figures = results.figures(row)
    best = figures.get(resolve(PROMPT_RIVAL, figures))
    return contender in figures and (not best or figures[contender].value < FAR_BEHIND * best.value)


def measure(plan: dict[str, list[str]], results: Results, minutes: float | None) -> Iterator[str]:
    """Give the rows of the plan a round each, again and again. Yields a line of progress for each.

    Given `minutes`, it leaves out what would end too late, but never the first round.
    """
    deadline = time.monotonic() + (60 * minutes if minutes else math.inf)
    seconds_per_sample: dict[str, float] = {}
    for number in range(results.settings["rounds"]):
        for name, loops in plan.items():
            row, started = ROWS[name], time.monotonic()
            if minutes and number >= ROUNDS_FOR_ALL:
                loops = [loop for loop in loops if decides_a_ratio(loop, row, results)]
            is_late = number > 0 and started + len(loops) * seconds_per_sample[name] > deadline
            if loops and not is_late and number < (row.most_rounds or math.inf):
                measure_round(row, loops, number, results)
                seconds = time.monotonic() - started
                seconds_per_sample[name] = seconds / len(loops)
                yield f"round {number + 1}: {name}, {seconds:.1f} s"
