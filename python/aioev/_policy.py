"""The event loop policy. Imported on first use, because policies warn from Python 3.14."""

import asyncio

from . import Loop


# Up to 3.13, the default policy also provides the child watcher that other loops need.
class EventLoopPolicy(asyncio.DefaultEventLoopPolicy):  # type: ignore[name-defined,misc,unused-ignore]
    """A policy whose new loops are aioev's."""

    __module__ = "aioev"

    def new_event_loop(self) -> Loop:
        return Loop()
