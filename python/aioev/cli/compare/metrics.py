"""The figures that a comparison shows, and the words for them."""

from collections.abc import Callable
from dataclasses import dataclass

from ..tables import format_bytes, format_number, format_seconds
from .ratios import Ratio


@dataclass(frozen=True)
class Metric:
    key: str
    label: str
    format: Callable[[float], str]
    below: str  # The words for a ratio below and above 1.
    above: str
    higher_is_better: bool = False
    headline: bool = False  # A main figure: one that decides.
    replaced_by: str | None = None  # A metric that says the same better, if it was measured.

    @property
    def noun(self) -> str:
        return (
            self.label if self.label.startswith("CPU") else self.label[0].lower() + self.label[1:]
        )

    def verdict(self, change: Ratio) -> str:
        if not change.has_interval:
            return "too few runs to tell"
        if change.within_noise:
            return "the same" if change.is_same else "cannot tell"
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
