"""Ratios between paired measurements, and whether they stand out from the noise."""

import math
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from statistics import fmean, stdev

# The chance that an interval misses the true ratio. A report holds several ratios, so at 5% one
# in seven would show a false difference.
RISK = 0.01
# Peak memory repeats almost exactly, which would make a single page look significant.
SMALLEST_DIFFERENCE = 1.01
SAME_WITHIN = 1.05
LARGEST_LOGARITHM = 700  # math.exp overflows beyond.


@dataclass(frozen=True)
class Ratio:
    """A ratio of geometric means and its confidence interval: 0 to infinity for single runs."""

    value: float
    low: float
    high: float

    @property
    def has_interval(self) -> bool:
        return math.isfinite(self.high)

    @property
    def within_noise(self) -> bool:
        return self.low <= SMALLEST_DIFFERENCE and self.high >= 1 / SMALLEST_DIFFERENCE

    @property
    def is_same(self) -> bool:
        """No difference shows, and none that matters could hide in the noise."""
        return self.within_noise and self.low >= 1 / SAME_WITHIN and self.high <= SAME_WITHIN

    @property
    def is_clear(self) -> bool:
        return self.is_same or not self.within_noise

    def __str__(self) -> str:
        high = f"{self.high:.2f}" if self.high < 1000 else "over 999"
        interval = f"{self.low:.2f} to {high}" if self.has_interval else "no interval"
        return f"{self.value:.2f}x ({interval})"


def ratio(numerators: Sequence[float], denominators: Sequence[float], risk: float = RISK) -> Ratio:
    """The paired t-interval of the logarithms, so that what slows a whole round cancels out.

    Measurements must be positive. Any without a partner are left out.
    """
    logs = [math.log(above / below) for above, below in zip(numerators, denominators, strict=False)]
    mean = fmean(logs)
    if len(logs) < 2:
        return Ratio(math.exp(mean), 0, math.inf)
    margin = critical_t(len(logs) - 1, risk) * stdev(logs) / math.sqrt(len(logs))
    high = min(mean + margin, LARGEST_LOGARITHM)
    return Ratio(math.exp(mean), math.exp(mean - margin), math.exp(high))


@cache
def critical_t(freedom: int, risk: float) -> float:
    """The size that Student's t exceeds with probability `risk`. `statistics` does not have it.

    The angle atan(t / sqrt(freedom)) has a density in proportion to cos ** (freedom - 1), on a
    bounded range, so a plain sum finds its quantile.
    """
    steps = 20_000
    step = min(math.pi / 2, 10 / math.sqrt(freedom)) / steps  # Nothing is left past 10 deviations.
    density = (math.cos((index + 0.5) * step) ** (freedom - 1) for index in range(steps))
    totals = list(accumulate(density))
    angle = (bisect(totals, (1 - risk) * totals[-1]) + 0.5) * step
    return math.sqrt(freedom) * math.tan(angle)
