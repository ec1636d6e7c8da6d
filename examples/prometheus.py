"""Export Loop.stats() to Prometheus. Needs prometheus_client.

python examples/prometheus.py 9100
"""

import asyncio
import sys
from collections.abc import Iterator

from prometheus_client import REGISTRY, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

import aioev


class LoopCollector(Collector):
    def __init__(self, loop: aioev.Loop) -> None:
        self.loop = loop

    def collect(self) -> Iterator[Metric]:
        for field, value in self.loop.stats()._asdict().items():
            is_level = field in ("queue_length", "timers", "descriptors")
            family = GaugeMetricFamily if is_level else CounterMetricFamily
            name = "aioev_" + field.replace("_time", "_seconds")
            yield family(name, f"Loop.stats().{field}", value=value)


async def main(port: int) -> None:
    loop = asyncio.get_running_loop()
    assert isinstance(loop, aioev.Loop)
    REGISTRY.register(LoopCollector(loop))
    start_http_server(port, "127.0.0.1")  # In a thread, so it answers while the loop is blocked.
    print(f"Metrics are at http://127.0.0.1:{port}/metrics", flush=True)
    await asyncio.sleep(float("inf"))  # Your application goes here.


if __name__ == "__main__":
    aioev.run(main(int(sys.argv[1])))
