"""FastAPI under uvicorn, with the kind of middleware that its manual shows first."""

from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response

from benchmarks.job import Job
from benchmarks.workloads.apps.asgi import measure_app


async def add_header(
    request: Request, call_next: Callable[[Request], Awaitable[Response]]
) -> Response:
    response = await call_next(request)
    response.headers["X-Served-By"] = "benchmark"
    return response


def new_app() -> FastAPI:
    app = FastAPI()
    app.middleware("http")(add_header)
    return app


async def serve(job: Job) -> None:
    app = new_app()

    @app.get("/")
    async def hello() -> dict[str, str]:
        return {"message": "Hello, world!"}

    await measure_app(job, app)
