"""What a loop tells of itself."""

from .._stats import Stats
from .private import LoopPart


class Observed(LoopPart):
    def stats(self) -> Stats:
        """Return a snapshot of the loop's counters. Safe to call from any thread."""
        return Stats._make(self._counters())

    def _note_run_start(self) -> None:
        """The loop calls this in its thread as a run begins, unless that is a nested one."""

    def _note_run_end(self) -> None:
        """And this as the run ends, however it ends."""
