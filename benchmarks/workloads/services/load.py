"""Measurement of an ASGI service under uvicorn."""

import math
import sys
from typing import Any

from benchmarks.job import Job
from benchmarks.peer import Peer
from benchmarks.workloads.apps.asgi import serving

# Pools fill and the heap reaches its size. A short trial run needs no steady state.
LONGEST_WARM_UP = 1


def warm_up_seconds(job: Job) -> float:
    return min(LONGEST_WARM_UP, job.load_seconds)


async def measure_service(job: Job, app: Any, body: str) -> None:
    async def send_for(seconds: float) -> list[str]:
        return (await load.ask(math.ceil(1000 * seconds))).split()

    program = "benchmarks.workloads.services.load_peer"
    async with serving(app) as port:
        with Peer(sys.executable, "-m", program, port, job.width, job.rate, body) as load:
            await load.reply()
            await send_for(warm_up_seconds(job))
            with job.timing() as sample:
                replies, p99 = await send_for(job.load_seconds)
                sample.operations, sample.p99_seconds = int(replies), float(p99)
