"""The same stalls get the same causes from `profile` and `top`. tests/monitor has the monitor."""

import json
from pathlib import Path

from support import stalls

PROGRAM = """
import aioev, asyncio, stalls, sys

async def main():
    await stalls.cause_each()
    print(flush=True)
    await asyncio.to_thread(sys.stdin.read)

aioev.run(main())
"""


def write_program(shell):
    shell.write("stalls.py", Path(stalls.__file__).read_text())
    return shell.write("app.py", PROGRAM)


def test_profile(shell):
    result = shell.aioev("profile", "--json", "out.json", write_program(shell))
    report = json.loads(shell.read("out.json"))
    stalls.assert_true_causes(report["stalls"])
    held = {row["name"]: row["held_seconds"] for row in report["work"]}
    assert held["(garbage collector)"] >= stalls.SECONDS > held["collector"]
    assert "the garbage collector (generation 2, " in result.stdout
    if stalls.HAS_GIL:
        assert held["(waiting for the GIL)"] >= stalls.SECONDS / 2
        assert report["gil_holders"][0]["name"] == "hog"
        assert "held at      stalls.py:" in result.stdout


def test_top(shell):
    shell.env["AIOEV_MONITOR"] = "0.1"
    program = shell.start_python(write_program(shell))
    program.stdout.readline()
    result = shell.aioev("top", program.pid, "--once", "--json", "out.json")
    (loop,) = json.loads(shell.read("out.json"))["processes"][0]["loops"]
    stalls.assert_true_causes(loop["stalls"])
    assert loop["lag_seconds"]["max"] >= stalls.SECONDS and 0 < loop["busy_share"] < 1
    assert {"blocking", "cpu", "(garbage collector)"} <= {row["name"] for row in loop["work"]}
    assert "a blocking call" in result.stdout and "time.sleep(SECONDS)" in result.stdout
