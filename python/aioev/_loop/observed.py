"""What a loop tells of itself. The monitor is imported only once it is asked for."""

import os
from typing import TYPE_CHECKING

from .. import _core
from .._stats import Stats
from .private import LoopPart

if TYPE_CHECKING:
    from .._health import Health
    from .._monitor.recording import Recording

running_loops: "dict[Observed, None]" = {}
recording: "Recording | None" = None
obeys_environment = True  # Until AIOEV_MONITOR has been obeyed, or aioev.monitor() called.


class Observed(LoopPart):
    _tally: _core.Tally | None = None

    def stats(self) -> Stats:
        """Return a snapshot of the loop's counters. Safe to call from any thread."""
        return Stats._make(self._counters())

    def health(self) -> "Health":
        """Return the lag and stalls that `aioev.monitor()` has seen. Safe from any thread."""
        from .._health import Health

        return Health() if recording is None else recording.health_of(self)

    def _note_run_start(self) -> None:
        """The loop calls this in its thread as a run begins, unless that is a nested one."""
        if obeys_environment and (setting := os.environ.get("AIOEV_MONITOR")):
            from .._monitor import switch_by_setting

            switch_by_setting(setting)
        running_loops[self] = None
        if recording is not None:
            recording.begin_run(self)

    def _note_run_end(self) -> None:
        """And this as the run ends, however it ends."""
        running_loops.pop(self, None)
        if recording is not None:
            recording.end_run(self)

    def _note_listening(self) -> None:
        if recording is not None:
            recording.note_listening()
