"""The runs of one comparison, and the figures that follow from them."""

import platform
from collections import Counter
from dataclasses import dataclass, field
from statistics import fmean, geometric_mean

from ... import __version__
from ..program import Program
from .contenders import Contender
from .metrics import METRICS, Metric
from .ratios import Ratio, ratio
from .stopping import Stopping
from .trials import Figures


@dataclass
class Results:
    contenders: list[Contender]
    stopping: Stopping
    program: Program | None = None
    load: str | None = None  # In words.
    slower_percent: float | None = None  # The most that --fail-if-slower allows.
    runs: list[tuple[str, Figures]] = field(default_factory=list)  # In the order they ran.
    failures: dict[str, str] = field(default_factory=dict)
    interrupted: bool = False
    other_work: float = 0  # Its share of the CPUs.

    @property
    def names(self) -> list[str]:
        """The contenders that have figures to show. The first is the baseline."""
        measured = {name for name, _ in self.runs} - self.failures.keys()
        return [each.name for each in self.contenders if each.name in measured]

    @property
    def rounds(self) -> int:
        """Those that are complete. Only they count, so that every run has its partners."""
        counts = Counter(name for name, _ in self.runs)
        return min((counts[name] for name in self.names), default=0)

    @property
    def metrics(self) -> list[Metric]:
        return [m for m in METRICS if self.has(m.key) and not self.has(m.replaced_by)]

    @property
    def headlines(self) -> list[Metric]:
        return [metric for metric in self.metrics if metric.headline]

    def has(self, key: str | None) -> bool:
        return bool(self.runs) and all(key in figures for _, figures in self.runs)

    def samples(self, name: str, key: str) -> list[float]:
        return [figures[key] for each, figures in self.runs if each == name][: self.rounds]

    def mean(self, name: str, metric: Metric) -> float:
        samples = self.samples(name, metric.key)
        return geometric_mean(samples) if all(samples) else fmean(samples)

    def ratio(
        self, name: str, other: str, metric: Metric, risk: float | None = None
    ) -> Ratio | None:
        """None for a contender against itself, and where a figure of zero leaves no ratio."""
        above, below = self.samples(name, metric.key), self.samples(other, metric.key)
        if name == other or not all(above + below):
            return None
        return ratio(above, below, risk or self.stopping.risk)

    def errors(self, name: str) -> int:
        return round(sum(figures.get("errors", 0) for each, figures in self.runs if each == name))

    @property
    def has_errors(self) -> bool:
        return any(map(self.errors, self.names))

    @property
    def is_spoilt(self) -> bool:
        """Whether a contender that was asked for has failed."""
        return any(each.name in self.failures and not each.optional for each in self.contenders)

    def versions(self) -> dict[str, str | None]:
        loops = {each.loop.package: each.loop.version() for each in self.contenders if each.loop}
        return {"python": platform.python_version(), "aioev": __version__} | loops
