"""Workloads that make their own loops: starting, stopping, and one loop on each core."""

import asyncio
import dataclasses
import os
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from benchmarks.job import Job, check
from benchmarks.workloads import tasks


def cpu_time_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def start(job: Job) -> None:
    module, name = job.loop.factory.split(":")
    # Looking the factory up counts, or a package could put its imports off until then.
    command = [sys.executable, "-c", f"import asyncio, {module}; {module}.{name}"]
    subprocess.run(command, check=True)
    with job.timing(cpu_time_of_children) as sample:
        for _ in job.repeats():
            subprocess.run(command, check=True)
            sample.operations += 1


def new_loop(job: Job) -> None:
    factory = job.loop.load()

    def run_once() -> int:
        with asyncio.Runner(loop_factory=factory) as runner:
            return runner.run(tasks.one())

    run_once()
    with job.timing() as sample:
        for _ in job.repeats():
            sample.operations += check(sum([run_once() for _ in range(job.width)]), job.width)


def parallel(job: Job, loops: int) -> None:
    factory = job.loop.load()
    if vars(sys)["_is_gil_enabled"]():
        raise RuntimeError("the GIL is on")

    cores = sorted(os.sched_getaffinity(0))[:loops]
    if len(cores) < loops:
        raise RuntimeError(f"{loops} loops need {loops} cores")

    def run_tasks(core: int) -> int:
        os.sched_setaffinity(0, {core})  # The scheduler may be slower to spread them than the run.
        share = dataclasses.replace(job, warm_up=False, busy_thread=False)
        with asyncio.Runner(loop_factory=factory) as runner:
            runner.run(tasks.spawn(share))
        assert share.sample is not None
        return share.sample.operations

    with ThreadPoolExecutor(loops) as threads, job.timing() as sample:
        shares = [threads.submit(run_tasks, core) for core in cores]
        sample.operations = sum([share.result() for share in shares])
