"""The pytest plugin through which run.py swaps the loop, picks tests and collects results."""

import json
import os
from pathlib import Path

import loop_swap
import pytest
from comparison import ON_THE_LOOP

JOB = json.loads(Path(os.environ["UPSTREAM_JOB"]).read_text())
SEVERITY = ("passed", "skipped", "failed")
results = {}

# Before any conftest.py can bind asyncio's names.
loop_swap.swap_in(JOB["loop"])


def pytest_collection_modifyitems(items):
    if JOB["tests"] is not None:
        wanted = set(JOB["tests"])
        items[:] = [item for item in items if item.nodeid in wanted]


def pytest_runtest_logstart():
    loop_swap.loops_made.clear()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.loops_made = sorted(loop_swap.loops_made)  # xdist carries it to the main process.
    return report


def pytest_runtest_logreport(report):
    """Merge a test's set-up, call and teardown. The report of a crash has no `loops_made`."""
    result = results.setdefault(
        report.nodeid, {"outcome": "passed", "group": "not on the loop", "detail": ""}
    )
    result["outcome"] = max(result["outcome"], report.outcome, key=SEVERITY.index)
    if JOB["loop"] in getattr(report, "loops_made", ()):
        result["group"] = ON_THE_LOOP
    if report.when == "???":  # xdist's word for a worker that died
        result["crashed"] = True
    if report.failed:
        result["detail"] += report.longreprtext


def pytest_collectreport(report):
    if report.failed:
        pytest_runtest_logreport(report)


def pytest_sessionfinish(session):
    if not hasattr(session.config, "workerinput"):
        Path(JOB["report"]).write_text(json.dumps(results))
