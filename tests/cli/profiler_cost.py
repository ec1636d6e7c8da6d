"""Measure what `aioev profile --trace` costs a bare uvicorn app. A benchmark, not a test.

python tests/cli/profiler_cost.py [RUNS]
"""

import os
import socket
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

from aioev.cli.compare import servers, wrk
from aioev.cli.compare.ratios import ratio
from aioev.cli.compare.rounds import interleave
from aioev.cli.tables import format_seconds

COMMANDS = {"run": ["run"], "profile": ["profile", "--trace", os.devnull]}


async def app(scope, receive, send):
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": b"hello"})


def cpu_per_request(name):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}/"
    uvicorn = f"profiler_cost:app --loop {{loop}} --port {port} --lifespan off --no-access-log"
    program = ["-m", "uvicorn", "--app-dir", str(Path(__file__).parent), *uvicorn.split()]
    with servers.serve([sys.executable, "-m", "aioev", *COMMANDS[name], *program], port) as server:
        load, seconds = servers.under_load(server, lambda: wrk.load(url, seconds=2))
        server.stop()
    return seconds / load.requests


if __name__ == "__main__":
    costs = defaultdict(list)
    runs = int(sys.argv[1]) if sys.argv[1:] else 15
    for name, cost in interleave(list(COMMANDS), cpu_per_request, runs=runs):
        costs[name].append(cost)
    for name in COMMANDS:
        mean, best = geometric_mean(costs[name]), min(costs[name])
        print(f"{name}: {format_seconds(mean)} of CPU per request, at best {format_seconds(best)}")
    print("profile / run:", ratio(costs["profile"], costs["run"]))
