"""The recipes of docs/monitoring.md, and the service of docs/slow-loop.md."""

import json
import re
import time
from contextlib import closing
from http.client import HTTPConnection

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.versions import needs

import aioev


@pytest.fixture
def manual(examples):
    return (examples.parent / "docs/monitoring.md").read_text()


def section(manual, title):
    return re.search(rf"\n#+ {title}\n(.*?)(\n#|$)", manual, re.DOTALL)[1]


def assert_quotes(text, example):
    code = re.search("```python\n(.*?)```", text, re.DOTALL)[1]
    assert code in example.read_text()


def get(port, path):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        return connection.getresponse().read().decode()


def scrape(port):
    families = text_string_to_metric_families(get(port, "/metrics"))
    return [sample for family in families for sample in family.samples]


def test_prometheus_with_one_process(shell, examples, manual, port):
    process = shell.start_python(examples / "prometheus.py", port)
    assert "Metrics are at" in process.stdout.readline()
    samples = {sample.name: sample.value for sample in scrape(port)}
    assert sum(name.startswith("aioev_") for name in samples) == len(aioev.Stats._fields)
    assert samples["aioev_task_steps_total"] == 1 and samples["aioev_busy_seconds_total"] > 0

    recipe = section(manual, "Prometheus")
    assert set(re.findall(r"aioev_\w+", recipe)) <= samples.keys()
    assert all(f"| `{field}` |" in manual for field in aioev.Stats._fields)
    assert_quotes(recipe, examples / "prometheus.py")


@needs("fastapi")
def test_prometheus_with_several_workers(shell, examples, manual, port):
    source = """
    import asyncio, time, prometheus_workers as example
    from prometheus_workers import app

    async def stall_once(loop, export=example.export_health):
        loop.call_later(1.5, time.sleep, 0.5)
        await export(loop)

    example.export_health = stall_once
    """
    shell.write("app.py", source)
    shell.write("prometheus_workers.py", (examples / "prometheus_workers.py").read_text())
    shell.env |= {"AIOEV_MONITOR": "0.4", "PROMETHEUS_MULTIPROC_DIR": str(shell.folder)}
    uvicorn = f"-m uvicorn app:app --loop aioev:new_event_loop --workers 2 --port {port}"
    process = shell.start_python(*uvicorn.split(), "--no-access-log")
    try:
        for _ in range(2):
            assert any("stalled for" in line and "time.sleep" in line for line in process.stderr)
        deadline, lagging = time.monotonic() + 30, 0
        while lagging < 0.75:  # Each stall spends 0.4 s with more than 0.1 s to go.
            assert time.monotonic() < deadline
            time.sleep(0.2)
            samples = {(s.name, s.labels.get("le")): s.value for s in scrape(port)}
            within = "aioev_lag_seconds_within_total"
            lagging = samples.get((within, "inf"), 0) - samples.get((within, "0.1"), 0)
    finally:
        process.terminate()
        shell.finish(process)
    assert samples["aioev_stalls_total", None] >= 2
    recipe = section(manual, "Prometheus with several workers")
    assert set(re.findall(r"aioev_\w+_total", recipe)) <= {name for name, _ in samples}
    assert_quotes(recipe, examples / "prometheus_workers.py")


def test_opentelemetry(shell, examples, manual):
    exported = json.loads(shell.python(examples / "open_telemetry.py").stdout)
    (scope,) = exported["resource_metrics"][0]["scope_metrics"]
    values = {m["name"]: [p["value"] for p in m["data"]["data_points"]] for m in scope["metrics"]}
    assert max(values["aioev.lag"]) >= 0.2 and values["aioev.stall_time"][0] >= 0.2
    assert values.keys() >= {"aioev.stalls", "aioev.collector_time", "aioev.gil_time"}
    assert_quotes(section(manual, "OpenTelemetry"), examples / "open_telemetry.py")


@needs("fastapi")
def test_the_slow_service(shell, examples, port):
    shell.env["AIOEV_MONITOR"] = "0.1"
    uvicorn = f"-m uvicorn slow_service:app --loop aioev:new_event_loop --port {port}"
    process = shell.start_python(*uvicorn.split(), "--app-dir", examples)
    assert any("Uvicorn running" in line for line in process.stderr)
    for path in "/login", "/visit", "/report", "/orders":
        assert "detail" not in get(port, path)
    screen = shell.aioev("top", process.pid).stdout
    assert re.search(r"a blocking call.* in login\n.*time\.sleep", screen)
