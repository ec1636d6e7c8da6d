"""A recorder's totals, as `aioev profile` and `aioev top` both read them. Times are in seconds."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from .._core import Recorder, Tally
from .._health import Health, Lag
from .stalls import Place, read_place, read_work
from .threads import pause

LAG_PERCENTILES = (50, 90, 99, 99.9)
TASKS_PER_BATCH = 500


class Totals(NamedTuple):
    """Of steps at some work, or of suspensions at an await."""

    times: int = 0
    seconds: float = 0
    longest: float = 0
    waited: float = 0

    def plus(self, other: "Totals") -> "Totals":
        return Totals(
            self.times + other.times,
            self.seconds + other.seconds,
            max(self.longest, other.longest),
            self.waited + other.waited,
        )


class Holder(NamedTuple):
    seconds: float
    thread: str  # The latest that was at this line.


class Figures(NamedTuple):
    health: Health
    idle: float
    startup_end: float
    places: list[Place]  # By the recorder's number for them.
    work: dict[Place, Totals]  # In steady running, as are the waits.
    startup_work: dict[Place, Totals]
    waits: dict[Place, Totals]
    holders: dict[Place, Holder]  # The lines at which other threads kept the GIL from the loop.

    @property
    def running(self) -> float:
        return self.health.lag.seconds + self.health.startup_lag.seconds


def add_up(rows: Iterable[tuple[Place, Totals]]) -> dict[Place, Totals]:
    """Ranked by time."""
    sums: defaultdict[Place, Totals] = defaultdict(Totals)
    for place, totals in rows:
        if totals.times:
            sums[place] = sums[place].plus(totals)
    return dict(sorted(sums.items(), key=lambda row: row[1].seconds, reverse=True))


def read_tally(tally: Tally) -> tuple[Health, float, float]:
    steady, startup, startup_end, idle, *totals = tally.read()
    return Health(Lag._read(*steady), Lag._read(*startup), *totals), idle, startup_end


def read_figures(recorder: Recorder, tally: Tally) -> Figures:
    places, work, startup_work, waits = [], [], [], []
    for description, is_await, steady, startup in recorder.sites():
        places.append(place := (read_place if is_await else read_work)(*description))
        if is_await:
            waits.append((place, Totals(*steady)))
        else:
            work.append((place, Totals(*steady)))
            startup_work.append((place, Totals(*startup)))
    holders = {read_place(*line): Holder(*held) for line, held in recorder.holders().items()}
    totals = add_up(work), add_up(startup_work), add_up(waits)
    return Figures(*read_tally(tally), places, *totals, holders)


def find_suspended(recorder: Recorder, loop: Any) -> tuple[int, dict[Place, Totals]]:
    """How many tasks the loop has, and how long they have been at each await."""
    tasks = tuple(asyncio.all_tasks(loop))
    ages: defaultdict[int, list[float]] = defaultdict(list)
    for first in range(0, len(tasks), TASKS_PER_BATCH):
        if first:
            pause(0.0001)  # So that the loop need not wait for the GIL.
        for site, age in recorder.locate(tasks[first : first + TASKS_PER_BATCH]):
            ages[site].append(age)
    ages.pop(0, None)  # Running, or not yet started.
    sites = recorder.sites()
    return len(tasks), add_up(
        (read_place(*sites[site][0]), Totals(len(each), sum(each), max(each)))
        for site, each in ages.items()
    )


def lag_as_json(lag: Lag) -> dict[str, float]:
    return {f"p{rank}": lag.percentile(rank) for rank in LAG_PERCENTILES} | {"max": lag.max}


def holders_as_json(holders: dict[Place, Holder]) -> list[dict[str, object]]:
    ranked = sorted(holders.items(), key=lambda row: row[1].seconds, reverse=True)
    return [{**place.as_json(), **holder._asdict()} for place, holder in ranked]
