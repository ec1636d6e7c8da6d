"""A crawler, a notebook's kernel and a tool server, started as the manual says."""

import asyncio
import http.server
import json
import os
import subprocess
import sys
import threading

import pytest
from ecosystem.processes import PATIENCE

pytestmark = pytest.mark.time_limit(120)


def test_scrapy_crawls_on_aioev(documented, project):
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        options = f"-a url=http://127.0.0.1:{site.server_port}/app.py -o items.json".split()
        options += ["--set", "TELNETCONSOLE_ENABLED=0"]
        subprocess.run([*documented("scrapy runspider"), *options], check=True)
        site.shutdown()
    (item,) = json.loads((project / "items.json").read_text())
    assert (item["status"], item["loop"]) == (200, "aioev")


def test_jupyter_runs_cells_on_aioev(documented, project):
    from jupyter_client.manager import run_kernel

    def printed_by(cell):
        messages = []
        reply = kernel.execute_interactive(cell, timeout=PATIENCE, output_hook=messages.append)
        assert reply["content"]["status"] == "ok", reply["content"]
        return "".join(message["content"].get("text", "") for message in messages)

    for variable in ("JUPYTER_DATA_DIR", "IPYTHONDIR"):
        os.environ[variable] = str(project / variable)
    subprocess.run(documented("jupyter kernelspec"), check=True)
    with run_kernel(kernel_name="aioev") as kernel:
        assert '"loop": "aioev"' in printed_by("import app; print(await app.identity())")


def test_mcp_server_answers_on_aioev(project):
    from mcp import Client, StdioServerParameters

    async def ask():
        server = StdioServerParameters(
            command=sys.executable, args=["mcp_server.py"], env=dict(os.environ)
        )
        async with Client(server) as client:
            return await client.call_tool("which_loop", {})

    (answer,) = asyncio.run(ask()).content
    assert answer.text.startswith("aioev")
