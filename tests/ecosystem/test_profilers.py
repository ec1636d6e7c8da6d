"""Sampling profilers tell where a task waits, under aioev.run() as under asyncio.run()."""

import asyncio
import os
import socket
import subprocess
import sys
import time

import pyinstrument
import pytest
import zstandard

import aioev

PROFILED_BY_DATADOG = """
import asyncio, sys
from ddtrace.profiling import Profiler

async def waiting_coroutine():
    await asyncio.sleep(1)

async def main():
    await asyncio.create_task(waiting_coroutine(), name="the-waiting-task")

profiler = Profiler()
profiler.start()
__import__(sys.argv[1]).run(main())
profiler.stop()
"""


@pytest.mark.parametrize("module", ["asyncio", "aioev"])
def test_datadog_samples_a_waiting_task(module, tmp_path):
    with socket.socket() as absent_agent:
        absent_agent.bind(("127.0.0.1", 0))
        settings = {
            "DD_PROFILING_OUTPUT_PPROF": str(tmp_path / "profile"),
            "DD_TRACE_AGENT_URL": "http://{}:{}".format(*absent_agent.getsockname()),
            "DD_INSTRUMENTATION_TELEMETRY_ENABLED": "false",
            "DD_REMOTE_CONFIGURATION_ENABLED": "false",
            "DD_CRASHTRACKING_ENABLED": "false",
        }
        command = [sys.executable, "-c", PROFILED_BY_DATADOG, module]
        subprocess.run(command, env=os.environ | settings, check=True)
    [profile] = tmp_path.glob("*.pprof")
    with zstandard.open(profile) as file:
        names = file.read()  # a profile holds only the names that its samples use
    assert b"the-waiting-task" in names
    assert b"waiting_coroutine" in names


@pytest.mark.parametrize("run", [asyncio.run, aioev.run], ids=["asyncio", "aioev"])
def test_pyinstrument_charges_a_wait_to_the_coroutine_that_awaits(run):
    def awaiting(frame, callers=()):
        if frame.function == "[await]":
            yield callers
        for child in frame.children:
            yield from awaiting(child, (*callers, frame.function))

    async def waiting_coroutine():
        await asyncio.sleep(0.05)

    async def main():
        with pyinstrument.Profiler(async_mode="strict") as profiler:
            time.sleep(0.002)
            await waiting_coroutine()
        return profiler.last_session.root_frame()

    assert any("waiting_coroutine" in callers for callers in awaiting(run(main())))
