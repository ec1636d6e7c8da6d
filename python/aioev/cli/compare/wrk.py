"""Loading an HTTP server with wrk."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from ..errors import UsageError
from .request import Request
from .traffic import Load, NoReply, run_load

# wrk leaves slower replies out of the latencies, and allocates 8 MB for each second of this.
SLOWEST_REPLY_SECONDS = 30
# The request comes from a file, so that none of the user's text is ever read as Lua.
SCRIPT = """
local request = assert(io.open(os.getenv("AIOEV_REQUEST"), "rb")):read("*a")
wrk.format = function() return request end

done = function(summary, latency)
  local e = summary.errors
  io.stderr:write(string.format(
    "wrk: %d replies had a status of 400 or more, %d came too late, %d connections failed\\n",
    e.status, e.timeout, e.connect + e.read + e.write))
  print(string.format(
    '{"requests": %d, "errors": %d, "seconds": %f, "p50_seconds": %f, "p99_seconds": %f}',
    math.max(0, summary.requests - e.status - e.timeout),
    e.connect + e.read + e.write + e.status + e.timeout,
    summary.duration / 1e6, latency:percentile(50) / 1e6, latency:percentile(99) / 1e6))
end
"""


def require_installed() -> None:
    if shutil.which("wrk") is None:
        raise UsageError("wrk is not installed (on Debian or Ubuntu: sudo apt install wrk)")


def load(request: Request | str, *, seconds: int, connections: int = 32) -> Load:
    """Send a request, or GET a URL, over and over. A status of 400 or more counts as an error."""
    if isinstance(request, str):
        request = Request(request)
    with tempfile.TemporaryDirectory(prefix="aioev-") as folder:
        script, message = Path(folder, "summary.lua"), Path(folder, "request")
        script.write_text(SCRIPT)
        message.write_bytes(bytes(request))
        patience = min(seconds + 1, SLOWEST_REPLY_SECONDS)
        options = f"-t1 -c{connections} -d{seconds}s --timeout {patience}s".split()
        return run_load(
            ["wrk", *options, "-s", str(script), request.origin],
            env={"AIOEV_REQUEST": str(message)},
            timeout=seconds + 30,
        )


def warm_up(request: Request, *, connections: int) -> None:
    with suppress(NoReply):  # A slow endpoint may still answer within the longer load.
        load(request, seconds=1, connections=connections)
