"""The records of every profiled process and thread, added up."""

import linecache
import platform
from collections import defaultdict
from collections.abc import Sequence

from ... import __version__
from .records import Place, Record, Stall, Totals

JSON_FORMAT = 1
LAG_PERCENTILES = (50, 90, 99, 99.9)
KEPT_STALLS = 100


class Findings:
    def __init__(self, records: Sequence[Record]) -> None:
        self.records = records
        self.started = min(record.started for record in records)
        self.busy = sum(record.busy for record in records)
        self.running = self.busy + sum(record.idle for record in records)
        self.processes = len({record.process for record in records})
        self.dropped_events = sum(record.dropped_events for record in records)

    @property
    def busy_share(self) -> float:
        return self.busy / self.running if self.running else 0

    def work(self) -> list[tuple[Place, Totals]]:
        """Ranked by the time for which it held the loop."""
        work: defaultdict[Place, Totals] = defaultdict(Totals)
        for record in self.records:
            for place, totals in zip(record.places, record.totals, strict=True):
                if totals.steps:
                    work[place] = work[place].plus(totals)
        return sorted(work.items(), key=lambda item: item[1].held, reverse=True)

    def stalls(self) -> list[Stall]:
        stalls = [stall for record in self.records for stall in record.stalls]
        return sorted(stalls, key=lambda stall: stall.seconds, reverse=True)[:KEPT_STALLS]

    def lag(self) -> dict[str, float]:
        turns = [turn for record in self.records for turn in record.turns]
        lag = {f"p{rank}": lag_percentile(turns, self.running, rank) for rank in LAG_PERCENTILES}
        return lag | {"max": max(record.longest_turn for record in self.records)}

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
            "lag_seconds": self.lag(),
            "dropped_events": self.dropped_events,
            "work": [
                {
                    **place._asdict(),
                    "held_seconds": totals.held,
                    "steps": totals.steps,
                    "longest_step_seconds": totals.longest,
                    "waiting_seconds": totals.waited,
                }
                for place, totals in self.work()
            ],
            "stalls": [
                {
                    **stall.work._asdict(),
                    "seconds": stall.seconds,
                    "at_seconds": stall.start - self.started,
                    "resumed_from": stall.resumed_from and with_source(stall.resumed_from),
                    "seen_at": [with_source(place) for place in stall.seen_at],
                }
                for stall in self.stalls()
            ],
        }


def lag_percentile(turns: Sequence[tuple[float, int]], running: float, rank: float) -> float:
    """How long an event that comes at a random moment waits for the loop to finish its turn.

    A turn of length d spends d - x of its time with more than x still to go. Find the x at which
    those add up to the share of the running time that lies above the percentile.
    """
    allowed = running * (1 - rank / 100)
    total, count, lag = 0.0, 0, 0.0
    for length, repeats in sorted(turns, reverse=True):
        if length <= lag:
            break
        total += length * repeats
        count += repeats
        lag = max(0.0, (total - allowed) / count)
    return lag


def source_line(place: Place) -> str:
    return linecache.getline(place.file or "", place.line or 0).strip()


def with_source(place: Place) -> dict[str, object]:
    return {**place._asdict(), "source": source_line(place)}
