"""asyncio's event loop, Future and Task in C over libev."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from ._extension import why_not_native as _why_not_native
from ._stats import Stats

is_native: bool = _why_not_native is None
"""Whether the C extension is in use. If not, every loop that aioev makes is stock asyncio's."""

if TYPE_CHECKING or is_native:
    from ._core import Future, Task
    from ._loop import Loop, new_batching_loop
else:
    from ._fallback import Future, Loop, Task, new_batching_loop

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
    "is_native",
    "monitor",
    "new_batching_loop",
    "new_event_loop",
    "run",
]
__version__ = "0.2.0"

_T = TypeVar("_T")
_HAS_POLICIES = hasattr(asyncio, "set_event_loop_policy")  # Python 3.16 removes them
if not _HAS_POLICIES:
    __all__.remove("EventLoopPolicy")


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
    runner = asyncio.Runner(debug=debug, loop_factory=loop_factory or asyncio.new_event_loop)
    # Given a factory, Runner leaves this out. Profilers such as Datadog's find loops by it.
    asyncio.set_event_loop(runner.get_loop())
    try:
        with runner:
            return runner.run(main)
    finally:
        asyncio.set_event_loop(None)


def install() -> None:
    """Make aioev the loop that `asyncio.run()` and `asyncio.new_event_loop()` create."""
    if _HAS_POLICIES:
        from ._policy import EventLoopPolicy

        asyncio.set_event_loop_policy(EventLoopPolicy())
    else:  # No such Python has the extension, so asyncio's own choice is ours too.
        from ._fallback import warn_once

        warn_once()


def accelerate(enabled: bool = True) -> list[str]:
    """Put C versions of asyncio's helpers in place for the whole process, or take them out.

    Returns the names that are now replaced, such as "asyncio.Queue.get".
    """
    if not is_native:
        return []
    from ._accelerate import switch

    return switch(enabled)


def monitor(stall_seconds: float | None = 0.1) -> None:
    """Log each stall of this length or more with its cause, and let `aioev top` see this process.

    It covers every aioev loop, now and later, and forked workers. None turns it off.
    """
    if is_native:
        from ._monitor import switch

        switch(stall_seconds)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name != "EventLoopPolicy":
            raise AttributeError(f"module 'aioev' has no attribute {name!r}")
        if not _HAS_POLICIES:
            raise AttributeError("this Python has no event loop policies: use aioev.run()")
        from ._policy import EventLoopPolicy

        return EventLoopPolicy
