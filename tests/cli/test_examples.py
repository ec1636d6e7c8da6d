import re
from contextlib import closing
from http.client import HTTPConnection

from prometheus_client.parser import text_string_to_metric_families

import aioev


def test_the_prometheus_recipe(shell, examples, port):
    process = shell.start_python(examples / "prometheus.py", port)
    assert "Metrics are at" in process.stdout.readline()
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
    samples = {sample.name: sample.value for family in families for sample in family.samples}
    assert sum(name.startswith("aioev_") for name in samples) == len(aioev.Stats._fields)
    assert samples["aioev_task_steps_total"] == 1 and samples["aioev_busy_seconds_total"] > 0

    manual = (examples.parent / "docs/monitoring.md").read_text()
    assert set(re.findall(r"aioev_\w+", manual)) <= samples.keys()
    assert all(f"| `{field}` |" in manual for field in aioev.Stats._fields)
    assert (
        re.search("class LoopCollector[^`]*", manual)[0] in (examples / "prometheus.py").read_text()
    )


def test_the_key_value_example(shell, examples):
    result = shell.aioev("run", examples / "key_value.py")
    assert (result.stdout, result.stderr) == ("40,000 requests answered\n", "")
