from typing import Any

import uvicorn_worker  # type: ignore[import-not-found,unused-ignore]


class UvicornWorker(uvicorn_worker.UvicornWorker):  # type: ignore[misc,unused-ignore]
    """uvicorn's worker for ASGI apps, on aioev."""

    loop_factory = "aioev:new_event_loop"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Not through CONFIG_KWARGS, which subclasses commonly replace as a whole.
        self.config.loop = self.loop_factory
