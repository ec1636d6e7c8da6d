"""A stall and its cause, as all three tools tell it. Times are in seconds."""

import linecache
from collections import defaultdict
from typing import Any, NamedTuple

# In the order of Cause in src/profiler/meter.h.
CAUSES = {
    "cpu": "CPU work",
    "blocking": "a blocking call",
    "collector": "the garbage collector",
    "gil": "waiting for the GIL",
    "starved": "a busy machine",
}

# A busy machine stretches whatever the loop does. It is the cause only if the loop did this little.
NEXT_TO_NOTHING = 0.05
WORTH_A_MENTION = 0.2


class Place(NamedTuple):
    name: str
    file: str | None = None
    line: int | None = None

    @property
    def source(self) -> str:
        return linecache.getline(self.file or "", self.line or 0).strip()

    def as_json(self) -> dict[str, object]:
        return {**self._asdict(), "source": self.source}


ASYNCIO = Place("(asyncio itself)")
INTERRUPTIONS = {"collector": Place("(garbage collector)"), "gil": Place("(waiting for the GIL)")}


class Stall(NamedTuple):
    start: float
    cause: str
    causes: dict[str, float]
    step: Place  # What the loop was running.
    resumed_from: Place | None
    task: str | None
    holder: str | None  # The thread that had the GIL, if that is the cause.
    stack: tuple[Place, ...]  # The holder's or else the loop's, from the user's code inwards.
    seen_at: tuple[Place, ...]  # In that stack: the user's innermost line, then the innermost.
    generation: int
    freed: int
    is_startup: bool

    @property
    def seconds(self) -> float:
        return sum(self.causes.values())

    @property
    def work(self) -> Place:
        """What is to blame."""
        return INTERRUPTIONS.get(self.cause, self.step)

    def explain(self) -> str:
        text = CAUSES[self.cause]
        if self.cause == "collector":
            text += f" (generation {self.generation}, {self.freed:,} objects freed)"
        elif self.holder is not None:
            text += f", held by thread {self.holder!r}"
        others = [
            f"{seconds / self.seconds:.0%} was {CAUSES[cause]}"
            for cause, seconds in self.causes.items()
            if cause != self.cause and seconds >= WORTH_A_MENTION * self.seconds
        ]
        return f"{text} ({', '.join(others)})" if others else text

    def as_json(self) -> dict[str, object]:
        is_own = self.cause not in INTERRUPTIONS
        collection = {"generation": self.generation, "objects_freed": self.freed}
        return {
            **self.work._asdict(),
            "seconds": self.seconds,
            "cause": self.cause,
            "explanation": self.explain(),
            "seconds_by_cause": self.causes,
            "startup": self.is_startup,
            "task": self.task,
            "interrupted": None if is_own or self.step == ASYNCIO else self.step._asdict(),
            "resumed_from": self.resumed_from.as_json() if is_own and self.resumed_from else None,
            "seen_at": [place.as_json() for place in self.seen_at],
            "stack": [place.as_json() for place in self.stack],
            "thread": self.holder,
            "collection": collection if self.causes["collector"] else None,
        }


def read_place(name: str, file: str | None, line: int, *_: object) -> Place:
    return Place(name, file, line) if file else Place(name)


def read_work(name: str, file: str | None, line: int, is_asyncio: bool) -> Place:
    if is_asyncio:
        return ASYNCIO
    return read_place("(import)" if name == "<module>" else name, file, line)


def find_cause(causes: dict[str, float]) -> str:
    own = {cause: seconds for cause, seconds in causes.items() if cause != "starved"}
    if sum(own.values()) < NEXT_TO_NOTHING * sum(causes.values()):
        return "starved"
    return max(own, key=own.__getitem__)


def choose_sample(samples: dict[Any, float], cause: str) -> tuple[str | None, tuple[Any, ...]]:
    """The most frequent stack under the user's most frequent line. See src/profiler/samples.h."""
    by_line: defaultdict[object, dict[Any, float]] = defaultdict(dict)
    for (number, thread, stack), seconds in samples.items():
        if list(CAUSES)[number] == cause:
            users_line = next((frame for frame in stack if frame[3]), stack[:1])
            by_line[thread, users_line][thread, stack] = seconds
    stacks = max(by_line.values(), key=lambda stacks: sum(stacks.values()), default={})
    return max(stacks, key=stacks.__getitem__, default=(None, ()))


def read_stall(recorded: tuple[Any, ...]) -> Stall:
    start, seconds, work, resumed_from, task, samples, generation, freed, is_startup = recorded
    causes = dict(zip(CAUSES, seconds, strict=True))
    cause = find_cause(causes)
    holder, frames = choose_sample(samples or {}, cause)
    users = [frame for frame in frames if frame[3]]
    while users and not frames[-1][3]:
        frames = frames[:-1]
    return Stall(
        start=start,
        cause=cause,
        causes=causes,
        step=read_work(*work),
        resumed_from=read_place(*resumed_from) if resumed_from[1] else None,
        task=task if isinstance(task, str) else None,
        holder=holder,
        stack=tuple(read_place(*frame) for frame in reversed(frames)),
        seen_at=tuple(dict.fromkeys(read_place(*frame) for frame in (*users[:1], *frames[:1]))),
        generation=generation,
        freed=freed,
        is_startup=is_startup,
    )
