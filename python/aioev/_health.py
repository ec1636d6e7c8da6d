"""What `Loop.health()` returns. Times are in seconds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self


@dataclass(frozen=True)
class Lag:
    """How long an event that came at a random moment would have waited for the loop.

    It is worked out from the length of every turn: one of length d spends d - x of its time with
    more than x still to go. Subtract an earlier snapshot to get the lag of the time in between.
    """

    seconds: float = 0
    """The running time that it covers."""
    max: float = 0
    _turns: Mapping[int, tuple[int, float]] = field(default_factory=dict, repr=False)
    """For each class of lengths, the number of turns and their sum."""

    @classmethod
    def _read(cls, seconds: float, longest: float, turns: Iterable[tuple[int, int, float]]) -> Self:
        return cls(seconds, longest, {key: (count, total) for key, count, total in turns})

    @property
    def mean(self) -> float:
        weighted = sum(total * total / count / 2 for count, total in self._turns.values())
        return weighted / self.seconds if self.seconds else 0

    def percentile(self, rank: float) -> float:
        """The lag that was not exceeded for `rank` percent of the time."""
        if not 0 <= rank <= 100:
            raise ValueError(f"a percentile is from 0 to 100, not {rank!r}")
        allowed = self.seconds * (1 - rank / 100)
        longer, longer_total, lag = 0, 0.0, 0.0
        for count, total in sorted(self._turns.values(), key=lambda turn: -turn[1] / turn[0]):
            if total / count <= lag:
                break
            longer += count
            longer_total += total
            lag = max(0.0, (longer_total - allowed) / longer)
        return self.max if rank == 100 else min(lag, self.max)

    def histogram(self, bounds: Iterable[float]) -> dict[float, float]:
        """For each bound, the seconds for which the lag was no more than that."""

        def above(bound: float) -> float:
            return sum(max(0, total - count * bound) for count, total in self._turns.values())

        return {bound: max(0, self.seconds - above(bound)) for bound in bounds}

    def _merged(self, other: "Lag", sign: int) -> dict[int, tuple[int, float]]:
        turns = dict(self._turns)
        for key, (count, total) in other._turns.items():
            own_count, own_total = turns.get(key, (0, 0))
            turns[key] = own_count + sign * count, own_total + sign * total
        return {key: turn for key, turn in turns.items() if turn[0] > 0}

    def __add__(self, other: "Lag") -> "Lag":
        return Lag(self.seconds + other.seconds, max(self.max, other.max), self._merged(other, 1))

    def __sub__(self, earlier: "Lag") -> "Lag":
        turns = self._merged(earlier, -1)
        longest = max((total / count for count, total in turns.values()), default=0)
        if self.max > earlier.max:
            longest = self.max
        return Lag(max(0, self.seconds - earlier.seconds), longest, turns)


class Health(NamedTuple):
    """A snapshot of one loop. It covers the time for which the loop has run with the monitor on."""

    lag: Lag = Lag()
    """In steady running."""
    startup_lag: Lag = Lag()
    """Before that: during the first imports, and until the first server listened."""
    stalls: int = 0
    """Times the loop was held for the monitor's `stall_seconds` or more."""
    stall_time: float = 0
    """Their total length."""
    collector_time: float = 0
    """Time that the loop lost to the garbage collector, in whichever thread."""
    gil_time: float = 0
    """Time that it waited for the GIL."""
    starved_time: float = 0
    """Time in slow steps for which it could have run, but the machine gave it no CPU."""
