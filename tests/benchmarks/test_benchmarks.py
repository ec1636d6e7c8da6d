"""The suite runs end to end, and a loop that fails is reported without stopping it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

for package in ("matplotlib", "psutil", "rich"):
    pytest.importorskip(package)

ROOT = Path(__file__).parents[2]
BROKEN = "asyncio:AbstractEventLoop"


@pytest.mark.time_limit(120)
def test_measures_reports_and_survives_a_broken_rival(tmp_path):
    saved, markdown, chart = (tmp_path / name for name in ("run.json", "run.md", "chart.svg"))
    command = [sys.executable, "-m", "benchmarks", "spawn", "echo", "--rounds=1", "--seconds=0.01"]
    command += [f"--loops=floor,asyncio,aioev,{BROKEN}"]
    command += [f"--json={saved}", f"--markdown={markdown}", f"--chart={chart}"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr

    outcomes = json.loads(saved.read_text())["outcomes"]
    assert set(outcomes["spawn"]) == {"asyncio", "aioev", BROKEN}
    assert set(outcomes["echo"]) == {"floor", "asyncio", "aioev", BROKEN}
    for row in outcomes.values():
        assert "NotImplementedError" in row.pop(BROKEN)["failure"]
        for outcome in row.values():
            (sample,) = outcome["samples"]
            assert sample["operations"] > 0 and sample["cpu_seconds"] > 0

    table = {}
    for line in markdown.read_text().splitlines():
        title, *cells = (cell.strip() for cell in line.strip("|").split("|"))
        table[title] = cells
    spawn = dict(zip(table["Work"], table["Create and await a task"], strict=True))
    cost = {
        loop: sample["cpu_seconds"] / sample["operations"]
        for loop, outcome in outcomes["spawn"].items()
        for sample in outcome["samples"]
    }
    assert spawn[BROKEN] == "failed"
    assert spawn["vs asyncio"] == f"~{cost['asyncio'] / cost['aioev']:.2f}x"
    assert "Protocol echo, 900 B" in chart.read_text()
