import asyncio
import pkgutil

from aiohttp.worker import GunicornWebWorker  # type: ignore[import-not-found,unused-ignore]


class AiohttpWorker(GunicornWebWorker):  # type: ignore[misc,unused-ignore]
    """aiohttp's worker, on aioev."""

    loop_factory = "aioev:new_event_loop"

    def init_process(self) -> None:
        self.loop = pkgutil.resolve_name(self.loop_factory)()
        asyncio.set_event_loop(self.loop)
        # Past aiohttp's version, whose only job is to make a stock loop.
        super(GunicornWebWorker, self).init_process()
