"""What aioev.monitor() costs the bare uvicorn app, in CPU time per request. Needs wrk.

python -m benchmarks.monitor_cost

The cost is smaller than the difference between two runs of one program. So a single server turns
the monitor on and off under a steady load, and each spell is compared with its neighbour.
"""

import asyncio
import statistics
import subprocess
import time
from typing import Any

import aioev
from benchmarks.peer import HOST
from benchmarks.workloads.apps.asgi import hello, serving

PAIRS = 80
SPELL_SECONDS = 0.15

requests = 0


async def counting_app(scope: Any, receive: Any, send: Any) -> None:
    global requests
    requests += 1
    await hello(scope, receive, send)


async def cpu_per_request(*, is_monitored: bool) -> float:
    aioev.monitor(0.1 if is_monitored else None)
    await asyncio.sleep(SPELL_SECONDS / 10)
    cpu_before, requests_before = time.process_time(), requests
    await asyncio.sleep(SPELL_SECONDS)
    return (time.process_time() - cpu_before) / (requests - requests_before)


async def main() -> None:
    pairs = []
    async with serving(counting_app) as port:
        command = ["wrk", "-t1", "-c32", "-d60s", f"http://{HOST}:{port}/"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as wrk:
            try:
                await asyncio.sleep(1)
                for pair in range(PAIRS):
                    order = (False, True) if pair % 2 else (True, False)
                    pairs.append({on: await cpu_per_request(is_monitored=on) for on in order})
            finally:
                wrk.terminate()
    off = statistics.median(pair[False] for pair in pairs)
    low, middle, high = statistics.quantiles(pair[True] / pair[False] - 1 for pair in pairs)
    print(f"Without the monitor: {off * 1e6:.1f} us of CPU per request")
    print(f"With it: {middle:+.1%}, the median of {PAIRS} pairs; quartiles {low:+.1%}, {high:+.1%}")


if __name__ == "__main__":
    aioev.run(main())
