"""Nested runs, as nest_asyncio and nest-asyncio2 allow them.

They replace the methods that run a loop, and the turn. Their runs stay, and our turn goes back in.
"""

import _asyncio
import asyncio
import sys
from typing import Any

from .private import LoopPart, StockLoop, tasks

_PATCHERS = ("nest_asyncio", "nest_asyncio2")


class Nesting(LoopPart):
    def _note_replaced_turn(self) -> None:
        kind: Any = type(self)
        turn = kind._run_once
        if getattr(turn, "__objclass__", None) is not None:  # Ours, which hides asyncio's.
            turn = StockLoop._run_once
        if getattr(turn, "__module__", None) in _PATCHERS:
            kind._run_once = Nesting._run_turn_beside_current_task

    def _run_turn_beside_current_task(self) -> None:
        """No task can step while another is current, and the one that nests a run still is."""
        listed = tasks._current_tasks.pop(self, None)
        if sys.version_info >= (3, 14):  # That table now serves only tasks written in Python.
            in_thread = vars(_asyncio)["_swap_current_task"](self, None)
        try:
            self._run_nested_turn()
        finally:
            if listed is not None:
                tasks._current_tasks[self] = listed
            if sys.version_info >= (3, 14):
                vars(_asyncio)["_swap_current_task"](self, in_thread)

    def _put_off(self, handle: Any) -> bool:
        """nest-asyncio2 keeps a callback whose context is in use until its nested run ends."""
        waiting: list[asyncio.Handle] | None = getattr(self, "_nest_deferred", None)
        if waiting is None or handle.cancelled():
            return False
        try:
            handle._context.run(bool)
        except RuntimeError:
            waiting.append(handle)
            return True
        return False
