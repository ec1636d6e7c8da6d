"""When to stop measuring.

Each look at the figures is a new chance to be misled by noise, so the looks share one risk. They
come after 5, 8, 13, 20, 29... rounds and get 1/6, 1/12, 1/20... of it. Those parts add up to a
half; the other half is for the report when the time is used.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from .ratios import RISK

FIRST_LOOK = 5


def risk_of_look(rounds: int) -> float | None:
    """The risk that a look after this many rounds may take, or None if none is due."""
    look = math.isqrt(max(rounds - FIRST_LOOK + 1, 1))
    return RISK / ((look + 1) * (look + 2)) if rounds == look**2 + FIRST_LOOK - 1 else None


@dataclass
class Stopping:
    runs: int | None  # A fixed number of rounds, with no look before the end.
    seconds: float = math.inf
    fewest_rounds: int = 1
    reason: Literal["runs", "clear", "time"] | None = None
    risk: float = RISK  # For the intervals of the report.

    def __post_init__(self) -> None:
        if self.runs is None:
            self.risk = RISK / 2

    def is_due(self, rounds: int, next_ends_at: float, is_clear: Callable[[float], bool]) -> bool:
        """Ask after each round. `is_clear` judges the figures by intervals of a given risk."""
        if self.runs is not None:
            self.reason = "runs" if rounds >= self.runs else None
        elif (risk := risk_of_look(rounds)) and is_clear(risk):
            self.reason, self.risk = "clear", risk
        elif rounds >= self.fewest_rounds and next_ends_at > self.seconds:
            self.reason = "time"
        return self.reason is not None
