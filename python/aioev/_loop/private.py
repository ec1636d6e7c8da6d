"""The private parts of asyncio that the loop builds on. Its stubs do not describe them."""

import asyncio
import asyncio.format_helpers
import asyncio.sslproto
from typing import TYPE_CHECKING, Any

from .. import _core

# The class whose hooks the loop's parts replace, or fall back on.
StockLoop: Any = asyncio.SelectorEventLoop

# What its instances hold, on Python 3.13, besides the fields that the core shares.
STOCK_ATTRIBUTES = (
    "_asyncgens",
    "_asyncgens_shutdown_called",
    "_clock_resolution",
    "_coroutine_origin_tracking_enabled",
    "_coroutine_origin_tracking_saved_depth",
    "_csock",
    "_default_executor",
    "_exception_handler",
    "_executor_shutdown_called",
    "_internal_fds",
    "_old_agen_hooks",
    "_selector",
    "_signal_handlers",
    "_ssock",
    "_timer_cancelled_count",
    "_transports",
    "_unix_server_sockets",
    "slow_callback_duration",
)

base_events: Any = asyncio.base_events
events: Any = asyncio.events
format_helpers: Any = asyncio.format_helpers
sslproto: Any = asyncio.sslproto
tasks: Any = asyncio.tasks
unix_events: Any = asyncio.unix_events


def stock(loop: _core.LoopCore) -> Any:
    """asyncio's own versions of the loop's methods, as the program may have changed them."""
    return super(_core.LoopCore, loop)


if TYPE_CHECKING:

    class LoopPart(_core.LoopCore, asyncio.SelectorEventLoop):
        """Each part is mixed into `Loop`, so it may use all of the core and of asyncio."""

        def _note_listening(self) -> None: ...

else:
    LoopPart = object
