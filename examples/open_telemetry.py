"""Export Loop.health() through OpenTelemetry. Needs opentelemetry-sdk.

python examples/open_telemetry.py
"""

import asyncio
import time

from opentelemetry.metrics import CallbackOptions, Meter, Observation
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import ConsoleMetricExporter, PeriodicExportingMetricReader

import aioev


def observe_health(meter: Meter, loop: aioev.Loop) -> None:
    before = loop.health().lag

    def recent_lag(options: CallbackOptions) -> list[Observation]:
        nonlocal before
        now = loop.health().lag
        lag, before = now - before, now
        return [Observation(lag.percentile(rank), {"percentile": rank}) for rank in (50, 99, 100)]

    def add_total(field: str, unit: str) -> None:
        def total(options: CallbackOptions) -> list[Observation]:
            return [Observation(getattr(loop.health(), field))]

        meter.create_observable_counter(f"aioev.{field}", [total], unit)

    meter.create_observable_gauge("aioev.lag", [recent_lag], "s")
    add_total("stalls", "{stall}")
    for field in ("stall_time", "collector_time", "gil_time"):
        add_total(field, "s")


async def main(provider: MeterProvider) -> None:
    loop = asyncio.get_running_loop()
    assert isinstance(loop, aioev.Loop)
    observe_health(provider.get_meter("aioev"), loop)
    time.sleep(0.2)  # Your application goes here. This one stalls.


if __name__ == "__main__":
    aioev.monitor()
    provider = MeterProvider([PeriodicExportingMetricReader(ConsoleMetricExporter())])
    aioev.run(main(provider))
    provider.shutdown()
