"""Logs stalls, from a thread of its own so that a slow handler holds up neither the loop nor the
sampling of the next stall."""

import logging
import time
from collections import Counter, deque

from .._text import printable
from .stalls import ASYNCIO, CAUSES, INTERRUPTIONS, Place, Stall
from .threads import STOP_SECONDS, Event, Helper, real_thread

PERIOD_SECONDS = 60
MOST_PER_PERIOD = 20
MOST_ALIKE_PER_PERIOD = 5  # So that one culprit does not hide the next.
SHOWN_FRAMES = 12


def format_length(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.2f} s"


def shown_frames(stall: Stall) -> list[Place]:
    """The innermost, and the user's own line however deep it has called."""
    if not stall.stack and stall.cause not in INTERRUPTIONS:
        return [place for place in [stall.resumed_from or stall.step] if place.file]
    frames = list(stall.stack[-SHOWN_FRAMES:])
    return [place for place in stall.seen_at if place not in frames] + frames


def describe(stall: Stall, is_stuck: bool) -> str:
    length = format_length(stall.seconds)
    what = f"is stuck, for {length} so far" if is_stuck else f"stalled for {length}"
    title = f"The event loop {what}{' during start-up' * stall.is_startup}: {stall.explain()}"
    names = [] if stall.step == ASYNCIO else [stall.step.name]
    names += [] if stall.task is None else [f"task {stall.task!r}"]
    if names:
        title += ("; it interrupted " if stall.cause in INTERRUPTIONS else " in ") + ", ".join(
            names
        )
    lines = [title]
    for place in shown_frames(stall):
        lines.append(f'  File "{place.file}", line {place.line}, in {place.name}')
        lines += [f"    {place.source}"] if place.source else []
    return "\n".join(map(printable, lines))


class StallLog:
    def __init__(self) -> None:
        self.start_afresh()

    def start_afresh(self) -> None:
        self._queue: deque[tuple[Stall, bool]] = deque()
        self._period_end = self._summary_due = 0.0
        self._logged: Counter[object] = Counter()
        self._left_out: Counter[str] = Counter()  # By cause.
        self._longest_left_out = 0.0
        self._counting = real_thread.RLock()
        self._writing = real_thread.RLock()
        self._woken = Event()
        self.helper = Helper(self._wait_and_flush, self._woken.set)

    def add(self, stall: Stall, *, is_stuck: bool = False) -> None:
        kind = is_stuck, stall.cause, stall.work, stall.seen_at[:1]
        with self._counting:
            if (now := time.monotonic()) >= self._period_end:
                self._period_end = now + PERIOD_SECONDS
                self._logged.clear()
            is_allowed = self._logged[kind] < MOST_ALIKE_PER_PERIOD and (
                is_stuck or self._logged.total() < MOST_PER_PERIOD
            )
            if is_allowed and len(self._queue) < 2 * MOST_PER_PERIOD:
                self._logged[kind] += 1
                self._queue.append((stall, is_stuck))
            elif not is_stuck:
                self._left_out[stall.cause] += 1
                self._longest_left_out = max(self._longest_left_out, stall.seconds)
                if self._left_out.total() > 1:
                    return
                self._summary_due = self._period_end
        self._woken.set()

    def _wait_and_flush(self) -> None:
        with self._counting:
            seconds = max(0, self._summary_due - time.monotonic()) if self._left_out else -1
        self._woken.wait(seconds)
        self.flush()

    def flush(self, *, is_last: bool = False) -> None:
        if not self._writing.acquire(timeout=STOP_SECONDS):
            return
        try:
            while self._queue:
                stall, is_stuck = self._queue.popleft()
                warn(describe(stall, is_stuck), stall={**stall.as_json(), "stuck": is_stuck})
            if summary := self._take_summary(is_last):
                warn(summary)
        finally:
            self._writing.release()

    def _take_summary(self, is_last: bool) -> str | None:
        with self._counting:
            if not self._left_out or not (is_last or time.monotonic() >= self._summary_due):
                return None
            left_out, self._left_out = self._left_out, Counter()
            longest, self._longest_left_out = self._longest_left_out, 0
        causes = ", ".join(f"{count:,} from {CAUSES[name]}" for name, count in left_out.items())
        return f"More stalls were not logged: {causes}. The longest took {format_length(longest)}"


def warn(message: str, **extra: object) -> None:
    logger = logging.getLogger("aioev")
    try:
        logger.warning("%s", message, extra=extra)
    except Exception:  # A faulty handler or filter must not end the monitor, or the loop's run.
        logging.Handler().handleError(logging.makeLogRecord({"msg": message}))
