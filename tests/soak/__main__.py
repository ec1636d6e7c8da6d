"""Run every kind of work at once for a long time, and watch memory and descriptors.

python tests/soak [SECONDS]
"""

import argparse
import asyncio
import collections
import gc
import random
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from reliability.links import open_descriptors
from soak.work import JOBS, World
from support.certificates import Certificates
from support.waiting import until

import aioev

ROUNDS = 20
WORKERS_PER_JOB = 2
# No job takes nearly this long unless it has missed a wake-up.
JOB_SECONDS = 60
# What caches and the allocator may add between the second quarter of the run and the last.
ALLOWED_MEBIBYTES, ALLOWED_BLOCKS = 8, 2000


class Sample(NamedTuple):
    seconds: float
    jobs: int
    checked_mebibytes: float
    resident_mebibytes: float
    blocks: int
    descriptors: int
    tasks: int
    timers: int


def take_sample(world, started, counts):
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return Sample(
        time.monotonic() - started,
        counts.total(),
        world.checked / 2**20,
        pages * resource.getpagesize() / 2**20,
        sys.getallocatedblocks(),
        open_descriptors(),
        len(asyncio.all_tasks()),
        asyncio.get_running_loop().stats().timers,
    )


def growth(samples):
    """What has grown, in words. The first quarter of the run is for warming up."""
    quarter = len(samples) // 4
    early, late = samples[quarter : 2 * quarter], samples[-quarter:]
    limits = {"resident_mebibytes": ALLOWED_MEBIBYTES, "blocks": ALLOWED_BLOCKS}
    for name, limit in (limits | {"descriptors": 0, "tasks": 0, "timers": 0}).items():
        before, after = (
            statistics.median(getattr(s, name) for s in part) for part in (early, late)
        )
        if after - before > limit:
            yield f"{name} grew from {before:.0f} to {after:.0f}"


async def repeat(job, world, chance, deadline, counts):
    while True:
        async with asyncio.timeout(JOB_SECONDS):
            await job(world, chance)
        counts[job.__name__] += 1
        if time.monotonic() >= deadline:
            return


async def soak(options, tls):
    reports, counts, samples = [], collections.Counter(), []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: reports.append(context))
    chance, descriptors = random.Random(options.seed), open_descriptors()
    async with World(tls, options.connections) as world:
        print(*(f"{name:>{max(len(name), 9)}}" for name in Sample._fields))
        started = time.monotonic()
        for number in range(1, ROUNDS + 1):
            deadline = started + options.seconds * number / ROUNDS
            async with asyncio.TaskGroup() as group:
                for job in JOBS * WORKERS_PER_JOB:
                    own_chance = random.Random(chance.random())
                    group.create_task(repeat(job, world, own_chance, deadline, counts))
            await until(world.is_at_rest, JOB_SECONDS)
            assert not reports, reports
            samples.append(take_sample(world, started, counts))
            cells = samples[-1]._asdict().items()
            print(*(f"{value:{max(len(name), 9)}.0f}" for name, value in cells), flush=True)
    await until(lambda: open_descriptors() == descriptors, JOB_SECONDS)
    assert not reports, reports
    print(", ".join(f"{name}: {count}" for name, count in sorted(counts.items())))
    return list(growth(samples))


def main():
    parser = argparse.ArgumentParser(prog="soak", description=__doc__.partition("\n")[0])
    parser.add_argument("seconds", type=float, nargs="?", default=600, help="default: 600")
    parser.add_argument("--connections", type=int, default=10_000, help="to hold open throughout")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--accelerate", action="store_true", help="call aioev.accelerate() first")
    options = parser.parse_args()
    if not (options.seconds > 0 and options.connections > 0):
        parser.error("the duration and the number of connections must be positive")
    needed, (_, most) = options.connections + 500, resource.getrlimit(resource.RLIMIT_NOFILE)
    if needed > most:
        parser.error(f"{options.connections} connections need {needed} descriptors: see ulimit -Hn")
    resource.setrlimit(resource.RLIMIT_NOFILE, (needed, most))
    if options.accelerate:
        aioev.accelerate()
    with tempfile.TemporaryDirectory() as folder:
        problems = aioev.run(soak(options, Certificates(Path(folder))))
    if problems:
        sys.exit("FAILED: " + "; ".join(problems))
    print("Every byte was right, and nothing grew.")


if __name__ == "__main__":
    main()
