"""The project's goals for speed, each beside what a run has measured."""

import operator
from collections.abc import Callable, Iterator
from statistics import geometric_mean

from benchmarks.contenders import ACCELERATED, AIOEV, BATCHING, MONITORED, STOCK
from benchmarks.groups import GROUPS
from benchmarks.results import PROMPT_RIVAL, RIVAL, Measure, Results
from benchmarks.rows import ROWS, Row

HEADERS = ("Goal", "Wanted", "Measured", "")
AT_LEAST, AT_MOST = "at least", "at most"
IS_MET = {AT_LEAST: operator.ge, AT_MOST: operator.le}
NOT_BEHIND = "accept echo_1m sendfile subprocess connect_busy handshake_busy subprocess_busy"
Goal = tuple[str, str, float | None, float | None]  # A title, a side, a bound and the measurement.


def rows_of(name: str) -> list[Row]:
    return GROUPS[name].rows if name in GROUPS else [ROWS[name]]


def growth_per_task(results: Results, contender: str) -> float | None:
    few, many = (results.figures(ROWS[name]).get(contender) for name in ("tasks_10k", "tasks_1m"))
    return many.value / few.value if few and many else None


def goals(results: Results) -> Iterator[Goal]:
    def over(
        name: str,
        summary: Callable[[list[float]], float],
        subject: str = AIOEV,
        baseline: str = RIVAL,
        measure: Measure = "cost",
    ) -> float | None:
        """A summary of some rows only would not be the goal's."""
        rows = rows_of(name)
        found = results.advantages(rows, subject, baseline, measure)
        return summary(found) if len(found) == len(rows) else None

    mean = geometric_mean
    yield "Services against the best rival, mean", AT_LEAST, 1.25, over("services", mean)
    yield "The same, worst", AT_LEAST, 1.05, over("services", min)
    yield "Their p99, mean", AT_LEAST, 1.7, over("services", mean, measure="p99")
    yield "Their p99 at half load, mean", AT_LEAST, 1.7, over("half_load", mean, measure="p99")
    peak = over("services", max, STOCK, AIOEV, "peak")
    yield "Their peak memory over stock asyncio's, worst", AT_MOST, 1.15, peak
    title = "Apps against rivals that write at once, mean"
    yield title, AT_LEAST, 1.12, over("apps", mean, AIOEV, PROMPT_RIVAL)
    yield "The same, worst", AT_LEAST, 0.97, over("apps", min, AIOEV, PROMPT_RIVAL)
    yield "Apps, batching, against every rival, mean", AT_LEAST, 1.12, over("apps", mean, BATCHING)
    yield "The same, worst", AT_LEAST, 1, over("apps", min, BATCHING)
    yield "I/O, batching, against every rival, mean", AT_LEAST, 1.12, over("io", mean, BATCHING)
    for name in NOT_BEHIND.split():
        yield ROWS[name].title, AT_LEAST, 1, over(name, min)
    stock, ours = (growth_per_task(results, contender) for contender in (STOCK, AIOEV))
    yield "Growth of the cost per task, bounded by stock asyncio's", AT_MOST, stock, ours
    wait = results.figures(row := ROWS["thread_by_task"]).get(AIOEV)
    yield f"{row.title}, in ms", AT_MOST, 0.5, 1000 * wait.value if wait else None
    yield "Tasks against the best rival, mean", AT_LEAST, 2.2, over("tasks", mean)
    yield "Callbacks, mean", AT_LEAST, 1.4, over("callbacks", mean)
    yield "Accelerated helpers, mean", AT_LEAST, 2.8, over("accelerated", mean, ACCELERATED)
    monitored = over("uvicorn", min, AIOEV, MONITORED)
    yield "Cost of bare uvicorn with the monitor, over that without", AT_MOST, 1.02, monitored


def lines(results: Results) -> list[tuple[str, str, str, str]]:
    return [
        (title, "", "", "not measured")
        if bound is None or measured is None
        else (
            title,
            f"{side} {bound:.2f}",
            f"{measured:.2f}",
            "met" if IS_MET[side](measured, bound) else "MISSED",
        )
        for title, side, bound, measured in goals(results)
    ]
