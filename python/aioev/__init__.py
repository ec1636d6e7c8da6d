"""asyncio's event loop, Future and Task in C over libev."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from ._core import Future, Task
from ._loop import Loop, new_batching_loop
from ._stats import Stats

if TYPE_CHECKING:
    from ._policy import EventLoopPolicy

__all__ = [
    "EventLoopPolicy",
    "Future",
    "Loop",
    "Stats",
    "Task",
    "accelerate",
    "install",
    "new_batching_loop",
    "new_event_loop",
    "run",
]
__version__ = "0.1.0"

_T = TypeVar("_T")


def new_event_loop() -> Loop:
    """Create an aioev loop."""
    return Loop()


def run(
    main: Coroutine[Any, Any, _T],
    *,
    loop_factory: Callable[[], asyncio.AbstractEventLoop] | None = new_event_loop,
    debug: bool | None = None,
) -> _T:
    """`asyncio.run()`, on an aioev loop."""
    if asyncio._get_running_loop() is not None:
        raise RuntimeError("asyncio.run() cannot be called from a running event loop")
    with asyncio.Runner(debug=debug, loop_factory=loop_factory) as runner:
        return runner.run(main)


def install() -> None:
    """Make aioev the loop that `asyncio.run()` and `asyncio.new_event_loop()` create."""
    from ._policy import EventLoopPolicy

    asyncio.set_event_loop_policy(EventLoopPolicy())


def accelerate(enabled: bool = True) -> list[str]:
    """Put C versions of asyncio's helpers in place for the whole process, or take them out.

    Returns the names that are now replaced, such as "asyncio.Queue.get".
    """
    from ._accelerate import switch

    return switch(enabled)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name != "EventLoopPolicy":
            raise AttributeError(f"module 'aioev' has no attribute {name!r}")
        from ._policy import EventLoopPolicy

        return EventLoopPolicy
