"""The samples of a run, the figures drawn from them, and their JSON form."""

import dataclasses
import json
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from aioev.cli.errors import UsageError
from benchmarks.contenders import NOT_RIVALS
from benchmarks.groups import GROUPS
from benchmarks.job import Sample
from benchmarks.rows import Row

FORMAT = 1


@dataclass
class Outcome:
    """How one contender did on one row. After a failure it has no figure."""

    samples: list[Sample] = field(default_factory=list)
    failure: str = ""


@dataclass(frozen=True)
class Figure:
    """A cost per operation, and the same for each round."""

    value: float
    rounds: list[float]

    @property
    def spread(self) -> float:
        """Half the range of the rounds, as a share of their median."""
        return (max(self.rounds) - min(self.rounds)) / 2 / statistics.median(self.rounds)


@dataclass
class Results:
    machine: str
    versions: dict[str, str | None]
    settings: dict[str, Any]
    outcomes: dict[str, dict[str, Outcome]] = field(default_factory=dict)  # By row and contender.

    def outcome(self, row: Row, contender: str) -> Outcome | None:
        return self.outcomes.get(row.name, {}).get(contender)

    def names(self) -> list[str]:
        """The groups that were measured, then the rows that were measured without their group."""
        groups = []
        for group in GROUPS.values():
            rows = [row for row in group.rows if not row.unavailable or row.name in self.outcomes]
            if rows and all(self.outcome(row, group.subject) for row in rows):
                groups.append(group)
        grouped = {row.name for group in groups for row in group.rows}
        return [group.name for group in groups] + [n for n in self.outcomes if n not in grouped]

    def has_failure_outside_rivals(self) -> bool:
        return any(
            outcome.failure and contender in NOT_RIVALS
            for outcomes in self.outcomes.values()
            for contender, outcome in outcomes.items()
        )

    def metric(self, row: Row) -> str:
        # A busy thread's own CPU time would swamp the loop's.
        return "wall" if row.metric == "cpu" and self.settings["busy_thread"] else row.metric

    def figures(self, row: Row, *, latency: bool = False) -> dict[str, Figure]:
        """The figure of each contender that has one."""
        field = {"cpu": "cpu_seconds", "wall": "wall_seconds", "memory": "memory_bytes"}
        figures = {}
        for contender, outcome in self.outcomes.get(row.name, {}).items():
            if latency:
                rounds = [each.p99_seconds for each in outcome.samples if each.p99_seconds]
            else:
                total = field[self.metric(row)]
                rounds = [getattr(each, total) / each.operations for each in outcome.samples]
            if rounds and not outcome.failure:
                value = min(rounds) if row.pure_cpu else statistics.median(rounds)
                figures[contender] = Figure(value, rounds)
        return figures

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"format": FORMAT, **dataclasses.asdict(self)}, indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            saved = json.loads(path.read_text())
            if saved.pop("format") != FORMAT:
                raise ValueError("another format")
            for outcomes in saved["outcomes"].values():
                for contender, outcome in outcomes.items():
                    samples = [Sample(**sample) for sample in outcome["samples"]]
                    outcomes[contender] = Outcome(samples, outcome["failure"])
            return cls(**saved)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UsageError(f"{path} does not hold benchmark results: {error!r}") from None

    def update(self, later: Self) -> None:
        """Take over whole rows, so that every ratio is still between figures of one run."""
        for key in ("scale", "busy_thread", "python"):
            if self.settings[key] != later.settings[key]:
                raise UsageError(f"the results differ in {key}, so they cannot share a report")
        for key in ("rounds", "seconds"):
            self.settings[key] = min(self.settings[key], later.settings[key])
        self.versions |= later.versions
        self.outcomes |= later.outcomes


def fastest_rival(figures: dict[str, Figure]) -> str | None:
    rivals = [contender for contender in figures if contender not in NOT_RIVALS]
    return min(rivals, key=lambda rival: figures[rival].value, default=None)
