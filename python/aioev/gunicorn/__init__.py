"""Workers for gunicorn that run on aioev: `--worker-class aioev.gunicorn.UvicornWorker`.

Each is imported on first use, so that it needs only its own framework.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._aiohttp import AiohttpWorker
    from ._uvicorn import UvicornWorker

__all__ = ["AiohttpWorker", "UvicornWorker"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> type:
        if name == "AiohttpWorker":
            from ._aiohttp import AiohttpWorker

            return AiohttpWorker
        if name == "UvicornWorker":
            from ._uvicorn import UvicornWorker

            return UvicornWorker
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
