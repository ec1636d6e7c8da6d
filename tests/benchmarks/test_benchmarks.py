"""The suite runs end to end, survives a loop that fails, and writes the manual's page."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

for package in ("matplotlib", "psutil", "rich"):
    pytest.importorskip(package)

ROOT = Path(__file__).parents[2]
BROKEN = "asyncio:AbstractEventLoop"


def benchmarks(*arguments):
    command = [sys.executable, "-m", "benchmarks", *map(str, arguments)]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def cells_by_title(text):
    lines = ([cell.strip() for cell in line.strip("|").split("|")] for line in text.splitlines())
    return {title: cells for title, *cells in lines}


@pytest.mark.time_limit(120)
def test_measures_reports_and_survives_a_broken_rival(tmp_path):
    saved, markdown, chart = (tmp_path / name for name in ("run.json", "run.md", "chart.svg"))
    options = ["--rounds=1", "--seconds=0.01", f"--loops=floor,asyncio,aioev,{BROKEN}"]
    options += [f"--json={saved}", f"--markdown={markdown}", f"--chart={chart}"]
    benchmarks("spawn", "echo", *options)

    outcomes = json.loads(saved.read_text())["outcomes"]
    assert set(outcomes["spawn"]) == {"asyncio", "aioev", BROKEN}
    assert set(outcomes["echo"]) == {"floor", "asyncio", "aioev", BROKEN}
    for row in outcomes.values():
        assert "NotImplementedError" in row.pop(BROKEN)["failure"]
        for outcome in row.values():
            (sample,) = outcome["samples"]
            assert sample["operations"] > 0 and sample["cpu_seconds"] > 0

    table = cells_by_title(markdown.read_text())
    spawn = dict(zip(table["Work"], table["Create and await a task"], strict=True))
    cost = {
        loop: sample["cpu_seconds"] / sample["operations"]
        for loop, outcome in outcomes["spawn"].items()
        for sample in outcome["samples"]
    }
    assert spawn[BROKEN] == "failed"
    assert spawn["vs asyncio"] == f"~{cost['asyncio'] / cost['aioev']:.2f}x"
    assert "Protocol echo, 900 B" in chart.read_text()


@pytest.mark.time_limit(120)
def test_measures_a_service_saturated_and_at_half_load(tmp_path):
    for package in ("aiohttp", "httptools", "starlette", "uvicorn"):
        pytest.importorskip(package)
    saved = tmp_path / "run.json"
    options = ["--rounds=1", "--seconds=0.05", "--scale=0.02", f"--json={saved}"]
    benchmarks("gateway", "gateway_half", "--loops=asyncio,aioev", *options)

    results = json.loads(saved.read_text())
    (stock,) = results["outcomes"]["gateway"]["asyncio"]["samples"]
    assert results["rates"] == {"gateway_half": stock["operations"] / stock["wall_seconds"] / 2}
    for row in ("gateway", "gateway_half"):
        (sample,) = results["outcomes"][row]["aioev"]["samples"]
        assert sample["p99_seconds"] >= 0.02, "the backends take that long"
        assert sample["operations"] > 0 and sample["peak_bytes"] > 1e7


@pytest.mark.time_limit(60)
def test_the_load_refuses_a_wrong_reply():
    pytest.importorskip("httptools")
    with socket.create_server(("127.0.0.1", 0)) as server:
        arguments = [str(server.getsockname()[1]), "1", "0", "right"]
        command = [sys.executable, "-m", "benchmarks.workloads.services.load_peer", *arguments]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen(command, cwd=ROOT, **pipes) as load, server.accept()[0] as client:
            load.stdin.write(b"1\n")
            load.stdin.flush()
            client.recv(1000)
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nwrong")
            errors = load.communicate()[1]
    assert load.returncode == 1 and b"wrong reply (200, b'wrong')" in errors


def save_costs(path, microseconds):
    def outcome(cost):
        return {"samples": [{"operations": 10**6, "cpu_seconds": cost}] * 3, "failure": ""}

    outcomes = {
        row: {loop: outcome(cost) for loop, cost in costs.items()}
        for row, costs in microseconds.items()
    }
    settings = {"rounds": 3, "seconds": None, "scale": 1, "busy_thread": False, "python": "3.14"}
    head = {"format": 1, "machine": "A machine", "versions": {}, "settings": settings}
    path.write_text(json.dumps({**head, "outcomes": outcomes}))
    return f"--load={path}"


@pytest.mark.time_limit(60)
def test_writes_the_page_from_saved_runs_and_names_the_losses(tmp_path):
    rivals = {"asyncio": 40, "uvloop": 30, "zuvloop": 20}
    first = {
        "redis": {**rivals, "aioev": 24, "aioev-batching": 16},
        "cycles": {**rivals, "tuned": 10, "aioev": 25},
        "accept": {**rivals, "aioev": 99},
    }
    again = {"accept": {**rivals, "aioev": 10}}
    loads = save_costs(tmp_path / "1.json", first), save_costs(tmp_path / "2.json", again)
    goals = cells_by_title(benchmarks(*loads, "--page", tmp_path / "page.md"))

    tables, losses = (tmp_path / "page.md").read_text().split("## Where it is behind")
    page = cells_by_title(tables)
    assert page["redis-py"] == [
        *("40.0 us", "30.0 us uvloop", "24.0 us", "1.25x"),
        *("20.0 us", "16.0 us", "1.25x"),
    ]
    cycles = "FastAPI that leaves cycles, 400 connections"
    assert page[cycles][1:5] == ["20.0 us zuvloop", "25.0 us", "0.80x", "10.0 us"]
    assert cycles in losses and "redis-py" not in losses and "Connect" not in losses
    assert goals["Connect, one exchange, close"] == ["at least 1.00", "2.00", "met"]
    assert goals["Services against the best rival, mean"] == ["", "", "not measured"]
