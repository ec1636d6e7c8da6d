"""What a profiled process hands to the command. Times are in seconds."""

from dataclasses import dataclass
from typing import NamedTuple


class Place(NamedTuple):
    name: str
    file: str | None = None
    line: int | None = None


class Totals(NamedTuple):
    steps: int = 0
    held: float = 0
    longest: float = 0
    waited: float = 0

    def plus(self, other: "Totals") -> "Totals":
        return Totals(
            self.steps + other.steps,
            self.held + other.held,
            max(self.longest, other.longest),
            self.waited + other.waited,
        )


class Stall(NamedTuple):
    work: Place
    start: float
    seconds: float
    resumed_from: Place | None
    seen_at: tuple[Place, ...]  # The user's innermost line, then the innermost of all.


@dataclass(frozen=True)
class Record:
    """The loops of one thread."""

    process: int
    thread: int
    started: float
    busy: float
    idle: float
    places: list[Place]  # By the recorder's number for them, as is `totals`.
    totals: list[Totals]
    stalls: list[Stall]
    turns: list[tuple[float, int]]  # A length, and how many turns had about that length.
    longest_turn: float
    events: bytes
    dropped_events: int
