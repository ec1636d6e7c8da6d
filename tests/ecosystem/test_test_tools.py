"""Test runners, and tools that change the clock or the loop's insides."""

import asyncio
import datetime
import socket
import subprocess
import sys
import time

import freezegun
import looptime
import pytest
import time_machine

import aioev

SAMPLE_TEST = """
import asyncio, aioev, pytest, pytest_asyncio

@{fixture}
async def fixture_loop():
    yield asyncio.get_running_loop()

@pytest.mark.{plugin}
async def test_loop(fixture_loop):
    await asyncio.sleep(0.001)
    assert asyncio.get_running_loop() is fixture_loop
    assert type(fixture_loop) is aioev.Loop
"""


@pytest.mark.time_limit(60)
@pytest.mark.parametrize(
    ("plugin", "fixture"), [("asyncio", "pytest_asyncio.fixture"), ("anyio", "pytest.fixture")]
)
def test_pytest_plugin_runs_tests_and_fixtures_on_aioev(project, plugin, fixture):
    test = project / f"{plugin}_tests" / "test_sample.py"
    test.write_text(SAMPLE_TEST.format(plugin=plugin, fixture=fixture))
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", plugin, test]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "1 passed" in done.stdout


async def test_freezegun_with_real_asyncio_lets_timers_run():
    with freezegun.freeze_time("2001-02-03", real_asyncio=True):
        await asyncio.sleep(0.01)
        assert datetime.datetime.now() == datetime.datetime(2001, 2, 3)
    await asyncio.sleep(0.01)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_freezegun_can_patch_and_restore_the_class_that_the_policy_makes():
    async def slept():
        loop = asyncio.get_running_loop()
        assert type(loop) is aioev.Loop
        start = loop.time()
        await asyncio.sleep(0.02)
        return loop.time() - start

    aioev.install()
    with freezegun.freeze_time("2001-02-03", real_asyncio=True):
        assert asyncio.run(slept()) >= 0.019
    assert asyncio.run(slept()) >= 0.019


async def test_freezegun_moves_the_loops_clock():
    with freezegun.freeze_time("2001-02-03") as clock:
        sleeper = asyncio.create_task(asyncio.sleep(3600, "woke"))
        await asyncio.sleep(0)
        assert asyncio.get_running_loop().time() == time.monotonic()
        clock.tick(3601)
        assert await sleeper == "woke"


async def test_time_machine_changes_the_date_and_lets_timers_run():
    with time_machine.travel(1_000_000_000, tick=False):
        assert await asyncio.sleep(0.01, "woke") == "woke"
        assert time.time() == 1_000_000_000


def test_looptime_skips_the_waits_and_still_does_io(new_loop):
    async def main():
        reader, writer = await asyncio.open_connection(sock=near)
        loop.call_later(3600, far.send, b"x")
        assert await reader.read(1) == b"x"
        writer.close()
        return loop.time()

    near, far = socket.socketpair()
    loop = looptime.patch_event_loop(new_loop(), start=0, _enabled=True)
    assert loop.run_until_complete(main()) == 3600
    loop.close()
