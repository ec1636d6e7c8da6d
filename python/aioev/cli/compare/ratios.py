"""Ratios between two sets of measurements, and whether they stand out from the noise."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean

# A report holds several ratios, so at 95% one in seven would show a false difference.
CONFIDENCE = 0.99
# Peak memory repeats almost exactly, which would make a single page look significant.
SMALLEST_DIFFERENCE = 1.01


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

    def __str__(self) -> str:
        high = f"{self.high:.2f}" if self.high < 1000 else "over 999"
        interval = f"{self.low:.2f} to {high}" if self.has_interval else "no interval"
        return f"{self.value:.2f}x ({interval})"


def ratio(numerators: Sequence[float], denominators: Sequence[float]) -> Ratio:
    """Compare two sets of positive measurements by Welch's t-test on their logarithms."""
    from scipy import stats  # Slow to import, and a mistyped command should fail at once.

    value = geometric_mean(numerators) / geometric_mean(denominators)
    if min(len(numerators), len(denominators)) < 2:
        return Ratio(value, 0, math.inf)
    if len(set(numerators)) == len(set(denominators)) == 1:
        return Ratio(value, value, value)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # One side is constant.
        test = stats.ttest_ind(
            [math.log(sample) for sample in numerators],
            [math.log(sample) for sample in denominators],
            equal_var=False,
        )
    low, high = test.confidence_interval(CONFIDENCE)
    return Ratio(value, math.exp(low), math.exp(high))
