"""The private parts of asyncio that the loop builds on. Its stubs do not describe them."""

import asyncio
import asyncio.format_helpers
import asyncio.sslproto
from typing import TYPE_CHECKING, Any

from .. import _core

# The class whose hooks the loop's parts replace, or fall back on.
StockLoop: Any = asyncio.SelectorEventLoop

base_events: Any = asyncio.base_events
events: Any = asyncio.events
format_helpers: Any = asyncio.format_helpers
sslproto: Any = asyncio.sslproto
unix_events: Any = asyncio.unix_events

if TYPE_CHECKING:

    class LoopPart(_core.LoopCore, asyncio.SelectorEventLoop):
        """Each part is mixed into `Loop`, so it may use all of the core and of asyncio."""

else:
    LoopPart = object
