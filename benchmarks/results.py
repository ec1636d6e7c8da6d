"""The samples of a run, the figures drawn from them, and their JSON form."""

import dataclasses
import json
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from aioev.cli.compare.ratios import ratio
from aioev.cli.errors import UsageError
from benchmarks.contenders import HOLD_WRITES, NOT_RIVALS, OUR_OWN
from benchmarks.groups import GROUPS
from benchmarks.job import Sample
from benchmarks.rows import Row

FORMAT = 1
RISK = 0.05  # Of calling a tie a difference. With so few rounds, less would make everything a tie.
# Two baselines that are chosen row by row.
RIVAL = "best rival"
PROMPT_RIVAL = "best rival that writes at once"
Measure = Literal["cost", "p99", "peak"]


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


@dataclass(frozen=True)
class Advantage:
    """One contender's figure beside another's. Above 1, it is ahead."""

    ours: Figure
    theirs: Figure
    against: str

    @property
    def value(self) -> float:
        return self.theirs.value / self.ours.value

    @property
    def within_noise(self) -> bool:
        return ratio(self.theirs.rounds, self.ours.rounds, RISK).within_noise

    def __str__(self) -> str:
        return f"{'~' * self.within_noise}{self.value:.2f}x"


@dataclass
class Results:
    machine: str
    versions: dict[str, str | None]
    settings: dict[str, Any]
    outcomes: dict[str, dict[str, Outcome]] = field(default_factory=dict)  # By row and contender.
    rates: dict[str, float] = field(default_factory=dict)  # Of the rows that have a fixed one.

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
            outcome.failure and contender in OUR_OWN
            for outcomes in self.outcomes.values()
            for contender, outcome in outcomes.items()
        )

    def metric(self, row: Row) -> str:
        # A busy thread's own CPU time would swamp the loop's.
        return "wall" if row.metric == "cpu" and self.settings["busy_thread"] else row.metric

    def figures(self, row: Row, measure: Measure = "cost") -> dict[str, Figure]:
        """The figure of each contender that has one."""

        def read(sample: Sample) -> float | None:
            if measure != "cost":
                return sample.p99_seconds if measure == "p99" else sample.peak_bytes
            totals = {
                "cpu": sample.cpu_seconds,
                "wall": sample.wall_seconds,
                "memory": sample.memory_bytes,
            }
            return totals[self.metric(row)] / sample.operations

        figures = {}
        for contender, outcome in self.outcomes.get(row.name, {}).items():
            rounds = [value for value in map(read, outcome.samples) if value]
            if rounds and not outcome.failure:
                value = min(rounds) if row.pure_cpu else statistics.median(rounds)
                figures[contender] = Figure(value, rounds)
        return figures

    def advantage(
        self, row: Row, subject: str, baseline: str, measure: Measure = "cost"
    ) -> Advantage | None:
        figures = self.figures(row, measure)
        other = resolve(baseline, figures)
        if other not in figures or subject not in figures:
            return None
        return Advantage(figures[subject], figures[other], other)

    def advantages(
        self, rows: list[Row], subject: str, baseline: str, measure: Measure = "cost"
    ) -> list[float]:
        """For the rows on which both have a figure."""
        found = (self.advantage(row, subject, baseline, measure) for row in rows)
        return [advantage.value for advantage in found if advantage]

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
        self.rates |= later.rates
        self.versions |= later.versions
        self.outcomes |= later.outcomes


def resolve(baseline: str, figures: dict[str, Figure]) -> str:
    """The contender that a baseline stands for on one row. It may have no figure."""
    if baseline not in (RIVAL, PROMPT_RIVAL):
        return baseline
    left_out = NOT_RIVALS + HOLD_WRITES * (baseline == PROMPT_RIVAL)
    rivals = [contender for contender in figures if contender not in left_out]
    return min(rivals, key=lambda rival: figures[rival].value, default=baseline)
