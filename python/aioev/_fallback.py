"""The public names where there is no extension: stock asyncio, on any system and any Python."""

import asyncio
import functools
import sys
import warnings
from asyncio import Future, Task
from typing import TYPE_CHECKING, Any, Self

from ._extension import why_not_native
from ._stats import Stats

if TYPE_CHECKING:
    from ._health import Health

__all__ = ["Future", "Loop", "Task", "new_batching_loop", "warn_once"]

if sys.platform == "win32":
    DefaultLoop = asyncio.ProactorEventLoop
else:
    DefaultLoop = asyncio.SelectorEventLoop


@functools.cache
def warn_once() -> None:
    message = f"aioev is using stock asyncio, so nothing runs faster: {why_not_native}"
    warnings.warn(message, RuntimeWarning, stacklevel=3)


class Loop(DefaultLoop):
    """This system's stock asyncio loop."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Not in __init__: where warnings are errors, a half-made loop would fail in __del__.
        warn_once()
        return super().__new__(cls)

    def stats(self) -> Stats:
        """All zeros: stock asyncio counts nothing, and a program's exporter must still run."""
        return Stats._make(0 for _ in Stats._fields)

    def health(self) -> "Health":
        """All zeros, as on any loop that has not been monitored."""
        from ._health import Health

        return Health()


def new_batching_loop() -> Loop:
    """Create a stock asyncio loop, which sends each write at once."""
    return Loop()
