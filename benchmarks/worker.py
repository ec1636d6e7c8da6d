"""Run one row on one loop in this process, and print the sample as JSON.

The suite starts this for every measurement. Run it yourself under perf or callgrind.
"""

import argparse
import asyncio
import dataclasses
import functools
import gc
import inspect
import json
import os
import pkgutil
import resource
import sys
import traceback
from typing import Any

from aioev.cli.errors import UsageError
from benchmarks import contenders
from benchmarks.job import Job, Workload
from benchmarks.rows import ROWS

# Beside a busy thread each wait for the GIL takes 5 ms, so a whole batch could take a minute.
BUSY_STEP_DIVISOR = 100


def positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise ValueError(text)
    return float(text)


def count(text: str) -> int:
    return int(positive(str(int(text))))


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seconds", type=positive, help="least time per measurement (default: the row's own)")
    add("--scale", type=positive, default=1, help="multiply the tasks or connections alive at once")
    add("--busy-thread", action="store_true", help="run beside a thread that spins in Python")


def command(row: str, loop: str, *options: object) -> list[str]:
    return [sys.executable, "-m", "benchmarks.worker", row, loop, *map(str, options)]


def run_on_loop(job: Job, workload: Workload) -> None:
    def on_error(*arguments: Any) -> None:
        context = arguments[-1]  # rloop leaves out the first argument, the loop.
        # Once the sample is taken, errors come from the peers being killed.
        if job.sample is None:
            traceback.print_exception(context.get("exception") or RuntimeError(context["message"]))
            os._exit(1)

    with asyncio.Runner(loop_factory=job.loop.load()) as runner:
        runner.get_loop().set_exception_handler(on_error)
        runner.run(workload(job))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.worker", description=__doc__)
    parser.add_argument("row", choices=ROWS, metavar="ROW")
    parser.add_argument("loop", metavar="LOOP", help=", ".join(contenders.NAMES))
    parser.add_argument("--batches", type=count, help="do fixed work, whatever time it takes")
    parser.add_argument("--rate", type=positive, default=0, help="requests a second, for a service")
    parser.add_argument("--tuned", action="store_true", help="raise the collector's threshold")
    add_options(parser)
    arguments = parser.parse_args()
    row = ROWS[arguments.row]
    try:
        loop = contenders.choose(arguments.loop)
    except UsageError as error:
        parser.error(str(error))
    if row.unavailable:
        parser.error(f"{row.name} {row.unavailable}")
    if row.half_of and not arguments.rate:
        parser.error(f"{row.name} needs --rate")
    if loop.name == contenders.FLOOR and loop.name not in row.also:
        parser.error(f"{row.name} has no floor")

    width = max(1, round(row.width * arguments.scale)) if row.scales else row.width
    busy_thread = arguments.busy_thread or row.busy_thread
    steps = max(1, row.steps // BUSY_STEP_DIVISOR) if busy_thread else row.steps
    seconds = arguments.seconds or row.seconds
    job = Job(
        loop, width, steps, seconds, arguments.batches, row.warm_up, busy_thread, arguments.rate
    )
    if arguments.tuned:
        gc.set_threshold(contenders.RAISED_THRESHOLD)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    workload = pkgutil.resolve_name(f"benchmarks.workloads.{row.workload}")
    if inspect.iscoroutinefunction(workload):
        run_on_loop(job, functools.partial(workload, **row.options))
    else:
        workload(job, **row.options)
    assert job.sample is not None
    print(json.dumps(dataclasses.asdict(job.sample)))


if __name__ == "__main__":
    main()
