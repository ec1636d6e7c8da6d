"""The runs of one comparison, and what may be concluded from them."""

import os
import platform
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from statistics import fmean, geometric_mean

from ..loops import LoopChoice, choose_loop
from ..tables import format_bytes, format_number, format_seconds
from ..text import count
from .ratios import CONFIDENCE, Ratio, ratio
from .trials import Figures, Trial

JSON_FORMAT = 1
NOISE = "within the noise"


@dataclass(frozen=True)
class Metric:
    key: str
    label: str
    format: Callable[[float], str]
    below: str  # The words for a ratio below and above 1.
    above: str
    higher_is_better: bool = False
    headline: bool = False
    replaced_by: str | None = None  # A metric that says the same better, if it was measured.

    def verdict(self, change: Ratio) -> str:
        if not change.has_interval:
            return "too few runs to tell"
        if change.within_noise:
            return NOISE
        return self.below if change.value < 1 else self.above

    def improved(self, change: Ratio) -> bool:
        return (change.value > 1) == self.higher_is_better


METRICS = (
    Metric("wall_seconds", "Wall time", format_seconds, "faster", "slower", headline=True),
    Metric("cpu_seconds", "CPU time", format_seconds, "less", "more", headline=True),
    Metric("requests_per_second", "Requests/s", format_number, "slower", "faster", True, True),
    Metric("p50_seconds", "p50 latency", format_seconds, "lower", "higher"),
    Metric("p99_seconds", "p99 latency", format_seconds, "lower", "higher"),
    Metric(
        "cpu_seconds_per_request", "CPU per request", format_seconds, "less", "more", headline=True
    ),
    Metric(
        "load_seconds",
        "Load wall time",
        format_seconds,
        "faster",
        "slower",
        headline=True,
        replaced_by="requests_per_second",
    ),
    Metric(
        "server_cpu_seconds",
        "Server CPU time",
        format_seconds,
        "less",
        "more",
        headline=True,
        replaced_by="cpu_seconds_per_request",
    ),
    Metric("peak_memory_bytes", "Peak memory", format_bytes, "less", "more"),
)


@dataclass
class Comparison:
    trial: Trial
    loops: list[LoopChoice]
    runs: list[tuple[str, Figures]] = field(default_factory=list)  # In the order they ran.
    failures: dict[str, str] = field(default_factory=dict)
    interrupted: bool = False

    @property
    def names(self) -> list[str]:
        """The loops that have figures to show. The first is the baseline."""
        measured = {name for name, _ in self.runs} - self.failures.keys()
        return [loop.name for loop in self.loops if loop.name in measured]

    @property
    def metrics(self) -> list[Metric]:
        return [m for m in METRICS if self.has(m.key) and not self.has(m.replaced_by)]

    def has(self, key: str | None) -> bool:
        return bool(self.runs) and all(key in figures for _, figures in self.runs)

    def samples(self, name: str, key: str) -> list[float]:
        return [figures.get(key, 0) for loop, figures in self.runs if loop == name]

    def mean(self, name: str, metric: Metric) -> float:
        samples = self.samples(name, metric.key)
        return geometric_mean(samples) if all(samples) else fmean(samples)

    def ratio(self, name: str, other: str, metric: Metric) -> Ratio | None:
        """None for a loop against itself, and where a figure of zero leaves no ratio."""
        above, below = self.samples(name, metric.key), self.samples(other, metric.key)
        return ratio(above, below) if name != other and all(above + below) else None

    def errors(self, name: str) -> int:
        return round(sum(self.samples(name, "errors")))

    def conclusions(self) -> Iterator[str]:
        """For each main figure: does the best loop stand out from every other?"""
        if any(map(self.errors, self.names)):
            yield "Some requests failed, so no loop is ranked. Rates count only successes."
            return
        for metric in self.metrics:
            if metric.headline and len(self.names) > 1:
                yield f"{metric.label}: {self._conclusion(metric)}."

    def _conclusion(self, metric: Metric) -> str:
        best, *rest = sorted(
            self.names, key=lambda name: self.mean(name, metric), reverse=metric.higher_is_better
        )
        leads = {name: lead for name in rest if (lead := self.ratio(best, name, metric))}
        if len(leads) < len(rest):
            return "too small to compare"
        if not all(lead.has_interval for lead in leads.values()):
            return "one run cannot tell a difference from the noise"
        level = {best} | {name for name, lead in leads.items() if lead.within_noise}
        if len(level) > 1:
            *others, last = (name for name in self.names if name in level)
            return f"the difference between {', '.join(others)} and {last} is {NOISE}"
        return f"{best} wins, at {leads[rest[0]]} the next best, {rest[0]}"

    def method(self) -> str:
        counts = sorted({len(self.samples(name, "")) for name in self.names})
        fewest = f"{counts[0]} to " if len(counts) > 1 else ""
        return (
            f"Means of {fewest}{count(counts[-1], 'run')} of each loop,"
            f" with {CONFIDENCE:.0%} confidence intervals."
        )

    def versions(self) -> dict[str, str | None]:
        loops = [choose_loop("aioev"), *self.loops]
        return {"python": platform.python_version()} | {
            loop.package: loop.version() for loop in loops
        }

    def setting(self) -> str:
        used = {loop.package for loop in self.loops} - {"asyncio"}
        versions = self.versions()
        packages = [
            f"{name} {versions[name]}" for name in versions if name in used and versions[name]
        ]
        machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} CPUs"
        return ", ".join([f"Python {versions['python']}", *packages, machine])

    def as_json(self) -> dict[str, object]:
        traffic = self.trial.traffic
        return {
            "format": JSON_FORMAT,
            "program": self.trial.program.words,
            "load": traffic and traffic.description,
            "versions": self.versions(),
            "machine": {"platform": platform.platform(), "cpus": os.cpu_count()},
            "loops": [asdict(loop) for loop in self.loops],
            "interrupted": self.interrupted,
            "failures": [{"loop": name, "cause": cause} for name, cause in self.failures.items()],
            "runs": [{"loop": name, **figures} for name, figures in self.runs],
            "confidence": CONFIDENCE,
            "baseline": next(iter(self.names), None),
            "summary": {
                name: {metric.key: self._summary(name, metric) for metric in self.metrics}
                for name in self.names
            },
        }

    def _summary(self, name: str, metric: Metric) -> dict[str, object]:
        summary: dict[str, object] = {"mean": self.mean(name, metric)}
        if change := self.ratio(name, self.names[0], metric):
            summary["ratio"] = change.value
            summary["interval"] = [change.low, change.high] if change.has_interval else None
            summary["within_noise"] = change.within_noise
        return summary
