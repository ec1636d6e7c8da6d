"""What `aioev top` is told. docs/monitoring.md describes the keys."""

import os
import sys
import time
from collections import deque
from weakref import WeakKeyDictionary

from .._core import Tally
from .._health import Health, Lag
from .._loop.observed import Observed
from .figures import (
    Figures,
    Holder,
    Totals,
    find_suspended,
    holders_as_json,
    lag_as_json,
    read_figures,
)
from .log import SHOWN_FRAMES
from .recording import LoopThread, Recording
from .stalls import Place, Stall, read_stall

JSON_FORMAT = 1
HISTORY_INTERVAL = 5
HISTORY_LENGTH = 7  # So rates cover the last 30 to 35 seconds.
MOST_ROWS = 50
LONGEST_TEXT = 300

NOTHING = Figures(Health(), 0, 0, [], {}, {}, {}, {})


class History:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._past: WeakKeyDictionary[Observed, deque[Figures]] = WeakKeyDictionary()

    def _running(self) -> list[tuple[LoopThread, Observed, Tally]]:
        threads = list(self._recording.threads.values())
        return [(t, loop, loop._tally) for t in threads for loop in t.loops[-1:] if loop._tally]

    def extend(self) -> None:
        for thread, loop, tally in self._running():
            thread.recorder.catch_up()
            past = self._past.setdefault(loop, deque([NOTHING], maxlen=HISTORY_LENGTH))
            past.append(read_figures(thread.recorder, tally))

    def snapshot(self) -> object:
        monitor = self._recording.monitor
        stall_seconds = monitor.stall_seconds if monitor else 0
        try:
            folders = [os.getcwd()]
        except OSError:  # It has been deleted.
            folders = []
        return clip(
            {
                "format": JSON_FORMAT,
                "pid": os.getpid(),
                "command": " ".join(sys.orig_argv),
                "folders": folders + [path for path in sys.path if isinstance(path, str)],
                "stall_seconds": stall_seconds,
                "loops": [self._describe(*each, stall_seconds) for each in self._running()],
            }
        )

    def _describe(
        self, thread: LoopThread, loop: Observed, tally: Tally, stall_seconds: float
    ) -> dict[str, object]:
        self._recording.collect(thread)
        thread.recorder.sample()
        recorded = thread.recorder.current_stall()
        current = read_stall(recorded) if recorded else None
        unfinished = thread.recorder.catch_up()
        now = read_figures(thread.recorder, tally)
        then = self._past.get(loop, [NOTHING])[0]
        tasks, suspended = find_suspended(thread.recorder, loop)

        def stall_as_json(stall: Stall) -> dict[str, object]:
            is_startup = stall.is_startup or stall.start < now.startup_end
            stall = stall._replace(is_startup=is_startup, stack=stall.stack[-SHOWN_FRAMES:])
            return {**stall.as_json(), "seconds_ago": time.monotonic() - stall.start}

        # The end of start-up empties the steady figures.
        steady_then = then if then.startup_end == now.startup_end else NOTHING
        lag = now.health.lag - steady_then.health.lag
        if unfinished:
            lag += Lag._read(unfinished, unfinished, [(-1, 1, unfinished)])
        window = now.running - then.running + unfinished
        health = now.health
        return {
            "thread": thread.name,
            "window_seconds": window,
            "busy_share": 1 - (now.idle - then.idle) / window if window else 0,
            "lag_seconds": lag_as_json(lag),
            "stall_count": health.stalls - then.health.stalls,
            "startup_seconds": health.startup_lag.seconds,
            "totals": {
                "running_seconds": now.running + unfinished,
                "stalls": health.stalls,
                "stall_seconds": health.stall_time,
                "collector_seconds": health.collector_time,
                "gil_seconds": health.gil_time,
                "starved_seconds": health.starved_time,
            },
            "current_stall": (
                stall_as_json(current) if current and current.seconds >= stall_seconds else None
            ),
            "stalls": [stall_as_json(stall) for stall in reversed(thread.recent_stalls.copy())],
            "work": work_between(steady_then, now),
            "gil_holders": holders_as_json(holders_between(then, now))[:MOST_ROWS],
            "tasks": tasks,
            "waits": waits_as_json(suspended),
        }


def work_between(then: Figures, now: Figures) -> list[dict[str, object]]:
    held = {
        place: totals.seconds - then.work.get(place, Totals()).seconds
        for place, totals in now.work.items()
    }
    ranked = sorted(held.items(), key=lambda row: row[1], reverse=True)[:MOST_ROWS]
    return [
        {**place._asdict(), "held_seconds": seconds} for place, seconds in ranked if seconds > 0
    ]


def holders_between(then: Figures, now: Figures) -> dict[Place, Holder]:
    return {
        place: Holder(seconds, holder.thread)
        for place, holder in now.holders.items()
        if (seconds := holder.seconds - then.holders.get(place, Holder(0, "")).seconds) > 0
    }


def waits_as_json(suspended: dict[Place, Totals]) -> list[dict[str, object]]:
    ranked = sorted(suspended.items(), key=lambda row: (row[1].times, row[1].longest), reverse=True)
    return [
        {**place.as_json(), "tasks": totals.times, "longest_seconds": totals.longest}
        for place, totals in ranked[:MOST_ROWS]
    ]


def clip(value: object) -> object:
    """Shorten the program's texts, which may be of any length."""
    if isinstance(value, dict):
        return {key: clip(item) for key, item in value.items()}
    if isinstance(value, list):
        return [clip(item) for item in value]
    if isinstance(value, str) and len(value) > LONGEST_TEXT:
        return f"{value[: LONGEST_TEXT // 2]}...{value[-LONGEST_TEXT // 2 :]}"
    return value
