"""Export the health of every worker's loop to Prometheus. Needs fastapi and prometheus_client.

export AIOEV_MONITOR=0.1 PROMETHEUS_MULTIPROC_DIR=$(mktemp -d)
uvicorn examples.prometheus_workers:app --loop aioev:new_event_loop --workers 4
"""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

import aioev

BOUNDS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 5, math.inf)
LAG = Counter("aioev_lag_seconds_within", "Time for which the lag was at most `le`", ["le"])
TOTALS = {
    field: Counter("aioev_" + field.replace("_time", "_seconds"), f"Loop.health().{field}")
    for field in ("stalls", "stall_time", "collector_time", "gil_time")
}


async def export_health(loop: aioev.Loop) -> None:
    before = loop.health()
    while True:
        await asyncio.sleep(1)
        now = loop.health()
        for field, counter in TOTALS.items():
            counter.inc(getattr(now, field) - getattr(before, field))
        for bound, seconds in (now.lag - before.lag).histogram(BOUNDS).items():
            LAG.labels(le=bound).inc(seconds)
        before = now


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    loop = asyncio.get_running_loop()
    assert isinstance(loop, aioev.Loop)
    exporter = asyncio.create_task(export_health(loop))
    yield
    exporter.cancel()


app = FastAPI(lifespan=lifespan)


@app.get("/metrics")
def metrics() -> Response:
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
