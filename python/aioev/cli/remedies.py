"""What to change when a program runs on another loop than the one that it was given.

This runs inside the program, as that loop starts: the stack shows which server chose it.
"""

import sys
import traceback
from pathlib import Path

from .loops import KNOWN_LOOPS, RIVALS

STAND_IN = "put --as-uvloop before the program"
UVICORN = "start it as `uvicorn app:app --loop {loop}`"
# The first module that is on the stack decides. Here "asyncio" means asyncio's default loop.
BY_MODULE = {
    "sanic": "set SANIC_USE_UVLOOP=false in the environment",
    "granian": "add --loop asyncio to granian's arguments",
    "hypercorn": "give hypercorn --worker-class asyncio",
    "gunicorn.workers.gasgi": "add --asgi-loop asyncio to gunicorn's arguments",
    "aiohttp.worker": "give gunicorn -k aiohttp.GunicornWebWorker",
}
OWN_CHOICE = (
    "remove its own choice (a policy, uvloop.run or loop_factory), or pass it {loop}"
    " if it has an option for the loop"
)


def remedy(found: type, wanted: str, *, comparing: bool = False) -> str:
    """`found` is the class of the loop that runs, and `wanted` the factory of the other."""
    on_stack = {frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None)}

    def started_by(module: str) -> bool:
        return any(f"{name}.".startswith(f"{module}.") for name in on_stack)

    can_stand_in = found.__module__.partition(".")[0] in RIVALS and wanted in KNOWN_LOOPS.values()
    if not started_by("uvicorn") and not started_by("uvicorn_worker"):
        change = next((BY_MODULE[name] for name in BY_MODULE if started_by(name)), OWN_CHOICE)
    elif started_by("gunicorn"):
        if comparing or wanted != KNOWN_LOOPS["aioev"]:  # aioev's worker has only one loop.
            return f"give gunicorn -k uvicorn.workers.UvicornWorker, and {STAND_IN}"
        change = "give gunicorn -k aioev.gunicorn.UvicornWorker"
    elif "litestar" in sys.modules:
        change = f"{UVICORN}, since `litestar run` has no option for the loop"
    elif "uvicorn" in Path(sys.argv[0]).parts[-2:]:
        change = "add --loop {loop} to uvicorn's arguments"
    else:
        change = f'pass loop="none" to uvicorn in the code, or {UVICORN}'
    return f"{change}; or {STAND_IN}" if can_stand_in else change
