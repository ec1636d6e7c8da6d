"""Handlers under uvicorn that call asyncio.run(), as LlamaIndex's synchronous calls do."""

import json
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from ecosystem.processes import PATIENCE, running, wait_for_port

from benchmarks.databases import free_port


@pytest.mark.aioev_only  # On Python 3.14, stock asyncio fails three of the four cases.
@pytest.mark.time_limit(120)
@pytest.mark.parametrize("when", ["before the loop", "in the handler"])
@pytest.mark.parametrize("patcher", ["nest_asyncio", "nest_asyncio2"])
def test_concurrent_requests_each_nest_a_run(project, capfd, new_loop, loop_spec, patcher, when):
    def ask(_):
        with direct.open(f"http://127.0.0.1:{port}", timeout=PATIENCE) as response:
            return json.load(response)["loop"]

    port, direct = free_port(), urllib.request.build_opener(urllib.request.ProxyHandler({}))
    command = [sys.executable, "nesting.py", patcher, when, loop_spec, str(port)]
    with running(command), ThreadPoolExecutor(4) as pool:
        wait_for_port(port)
        assert set(pool.map(ask, range(8))) == {"aioev"}
        assert "Traceback" not in capfd.readouterr().err
    # nest_asyncio makes later tasks Python's, which from 3.14 asyncio.timeout() does not know. So
    # uvicorn's shutdown fails, as it does on stock asyncio.
    if (patcher, when) != ("nest_asyncio", "before the loop"):
        assert "Traceback" not in capfd.readouterr().err
