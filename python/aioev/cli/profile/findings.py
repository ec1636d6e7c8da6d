"""The records of every profiled process and thread, added up."""

import platform
from collections.abc import Sequence

from ... import __version__
from ..._health import Lag
from ..._monitor.figures import Holder, Totals, add_up, holders_as_json, lag_as_json
from ..._monitor.recording import LONGEST_STALLS
from ..._monitor.stalls import Place
from .records import Record

JSON_FORMAT = 1


class Findings:
    def __init__(self, records: Sequence[Record]) -> None:
        figures = [record.figures for record in records]
        self.records = records
        self.started = min(record.started for record in records)
        self.processes = len({record.process for record in records})
        self.dropped_events = sum(record.dropped_events for record in records)
        self.running = sum(each.running for each in figures)
        self.busy = self.running - sum(each.idle for each in figures)
        self.starved = sum(each.health.starved_time for each in figures)
        self.collector = sum(each.health.collector_time for each in figures)
        self.gil = sum(each.health.gil_time for each in figures)
        self.lag = sum((each.health.lag for each in figures), Lag())
        self.startup_lag = sum((each.health.startup_lag for each in figures), Lag())
        self.work = add_up(row for each in figures for row in each.work.items())
        self.startup_work = add_up(row for each in figures for row in each.startup_work.items())
        self.waits = add_up(row for each in figures for row in each.waits.items())
        stalls = [stall for record in records for stall in record.stalls]
        self.stalls = sorted(stalls, key=lambda stall: stall.seconds, reverse=True)[:LONGEST_STALLS]
        self.holders: dict[Place, Holder] = {}
        for each in figures:
            for place, (seconds, thread) in each.holders.items():
                earlier = self.holders.get(place, Holder(0, thread))
                self.holders[place] = Holder(earlier.seconds + seconds, thread)

    @property
    def busy_share(self) -> float:
        return self.busy / self.running if self.running else 0

    def as_json(self, program: Sequence[str]) -> dict[str, object]:
        return {
            "format": JSON_FORMAT,
            "program": program,
            "versions": {"python": platform.python_version(), "aioev": __version__},
            "processes": self.processes,
            "threads": len(self.records),
            "running_seconds": self.running,
            "busy_seconds": self.busy,
            "busy_share": self.busy_share,
            "collector_seconds": self.collector,
            "gil_seconds": self.gil,
            "starved_seconds": self.starved,
            "lag_seconds": lag_as_json(self.lag),
            "dropped_events": self.dropped_events,
            "work": work_as_json(add_up([*self.work.items(), *self.startup_work.items()])),
            "stalls": [
                {**stall.as_json(), "at_seconds": stall.start - self.started}
                for stall in self.stalls
            ],
            "gil_holders": holders_as_json(self.holders),
            "waits": [
                {
                    **place.as_json(),
                    "suspended_seconds": totals.seconds,
                    "suspensions": totals.times,
                    "longest_seconds": totals.longest,
                }
                for place, totals in self.waits.items()
            ],
            "startup": {
                "seconds": self.startup_lag.seconds,
                "lag_seconds": lag_as_json(self.startup_lag),
                "work": work_as_json(self.startup_work),
            },
        }


def work_as_json(work: dict[Place, Totals]) -> list[dict[str, object]]:
    return [
        {
            **place._asdict(),
            "held_seconds": totals.seconds,
            "steps": totals.times,
            "longest_step_seconds": totals.longest,
            "waiting_seconds": totals.waited,
        }
        for place, totals in work.items()
    ]
