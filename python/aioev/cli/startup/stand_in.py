"""What `import uvloop` gives under `--as-uvloop`: uvloop's interface, on the chosen loop.

sitecustomize.py loads it under that name, and under those of uvloop's installed look-alikes.
"""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from typing import Any

__all__ = ["new_event_loop", "run"]
__version__ = "0.24.0"  # The uvloop whose interface this is.

loop = sys.modules[f"{__name__}.loop"] = sys.modules[__name__]
_chooser: Any = getattr(loop.__spec__, "loader_state", None)


def new_event_loop() -> asyncio.AbstractEventLoop:
    made: asyncio.AbstractEventLoop = _chooser.new_loop()
    return made


def run(
    main: Coroutine[Any, Any, Any],
    *,
    loop_factory: Callable[[], asyncio.AbstractEventLoop] = new_event_loop,
    debug: bool | None = None,
) -> Any:
    if asyncio._get_running_loop() is not None:
        raise RuntimeError("asyncio.run() cannot be called from a running event loop")
    with asyncio.Runner(debug=debug, loop_factory=loop_factory) as runner:
        return runner.run(main)


def __getattr__(name: str) -> Any:
    if name == "Loop":  # Only a loop can tell which class the factory makes.
        sample = new_event_loop()
        sample.close()
        return globals().setdefault(name, type(sample))
    if name in _chooser.policy_names:
        return _chooser.policy_names[name]
    raise AttributeError(f"aioev's stand-in for {__name__} has no attribute {name!r}")
