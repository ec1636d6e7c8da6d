"""`aioev compare` on programs that run to their end."""

import json
import os
import pty
import signal
from xml.etree import ElementTree

import psutil
import pytest

from aioev.cli.compare.results import Comparison
from aioev.cli.loops import LoopChoice

LOG_LOOP = """
    import asyncio, os, subprocess, sys

    async def main():
        with open("log", "a") as log:
            print(type(asyncio.get_running_loop()).__module__.partition(".")[0], file=log)

    asyncio.run(main())
"""


def test_report_json_and_plot(shell):
    shell.write("app.py", LOG_LOOP + "\n    assert sys.stdin.read() == 'typed'; print('chatter')")
    options = ["--loops=asyncio,aioev", "--runs", 2, "--json", "out.json", "--plot", "out.svg"]
    result = shell.aioev("compare", *options, "app.py", "[red]$a^$\x1b[2J", input="typed")
    assert (result.returncode, result.stderr) == (0, "")
    assert shell.read("log").split() == ["aioev", "asyncio", "asyncio", "aioev", "aioev", "asyncio"]
    assert "\x1b" not in result.stdout and "chatter" not in result.stdout

    chart = "".join(ElementTree.parse(shell.folder / "out.svg").getroot().itertext())
    for text in ("Wall time", "CPU time", "Peak memory", "99% confidence", r"[red]$a^$\x1b[2J"):
        assert text in result.stdout and text in chart

    saved = json.loads(shell.read("out.json"))
    assert saved["format"] == 1 and {"python", "aioev"} <= saved["versions"].keys()
    assert [run["loop"] for run in saved["runs"]] == shell.read("log").split()[2:]
    wall = saved["summary"]["aioev"]["wall_seconds"]
    assert wall["interval"][0] < wall["ratio"] < wall["interval"][1]
    assert f"{wall['ratio']:.2f}x" in result.stdout


def test_a_factory_of_the_users_own_and_a_progress_bar(shell):
    source = """
    import asyncio

    def make():
        print("made", file=open("made", "a"), flush=True)
        return asyncio.new_event_loop()
    """
    shell.write("mine.py", source)
    shell.write("app/main.py", LOG_LOOP)
    terminal, device = pty.openpty()
    shell.env["TERM"] = "xterm"
    options = ["--loops", "mine:make,mine:make", "--runs", 1]
    result = shell.finish(shell.start("compare", *options, "app/main.py", stderr=device))
    drawn = os.read(terminal, 1 << 16)
    os.close(terminal)
    os.close(device)
    assert result.returncode == 0 and b"warm-up" in drawn
    assert "mine:make #2" in result.stdout and "too few runs" in result.stdout
    assert shell.read("made").count("made") == 2 + 4  # One check of each, then the runs.


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("asyncio.run(asyncio.sleep(0)); sys.exit(3)", "exited with status 3"),
        ("os.kill(os.getpid(), 9)", "killed by signal 9"),
        ("pass", "never ran an event loop"),
        ("asyncio.SelectorEventLoop().run_until_complete(asyncio.sleep(0))", "another loop"),
    ],
)
def test_a_bad_run_gives_no_figures(shell, source, cause):
    shell.write("app.py", f"import asyncio, os, sys; os.write(2, b'last words\\n'); {source}")
    result = shell.aioev("compare", "--loops", "aioev", "--json", "out.json", "app.py")
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr and "last words" in result.stderr
    saved = json.loads(shell.read("out.json"))
    assert saved["runs"] == [] and cause in saved["failures"][0]["cause"]


def test_the_right_class_from_the_wrong_factory_is_another_loop(shell):
    shell.write("mine.py", "import asyncio\ndef make(): return asyncio.SelectorEventLoop()")
    source = "import asyncio; asyncio.SelectorEventLoop().run_until_complete(asyncio.sleep(0))"
    result = shell.aioev("compare", "--loops", "mine:make", "-c", source)
    assert result.returncode == 1 and "another loop" in result.stderr


def test_a_timeout(shell):
    result = shell.aioev("compare", "--timeout", 0.1, "-c", "import signal; signal.pause()")
    assert (result.returncode, result.stdout) == (1, "") and "timed out" in result.stderr


def test_a_broken_rival_that_nobody_asked_for_is_left_out(shell):
    for rival in ("uvloop", "zuvloop", "rsloop", "rloop"):
        shell.write(f"{rival}.py", "raise ImportError('broken')")
    shell.write("app.py", LOG_LOOP)
    result = shell.aioev("compare", "--runs", 1, "app.py")
    assert result.returncode == 1 and "broken" in result.stderr
    assert "| aioev" in result.stdout and "uvloop failed" in result.stdout


def test_ctrl_c_keeps_the_finished_runs_and_leaves_no_process(shell):
    source = """
    if len(open("log").readlines()) == 4:
        stray = subprocess.Popen(["sleep", "600"], start_new_session=True)
        print(os.getpid(), stray.pid, file=open("pids", "w"), flush=True)
        stray.wait()
    """
    shell.write("app.py", LOG_LOOP + source)
    process = shell.start("compare", "--loops", "aioev", "--json", "out.json", "app.py")
    process.stdin.close()
    process.stdin = None
    (pids,) = shell.wait_for_lines("pids")
    os.killpg(process.pid, signal.SIGINT)
    result = shell.finish(process)
    assert result.returncode == 130 and "Wall time" in result.stdout
    assert "Traceback" not in result.stderr
    assert not any(psutil.pid_exists(int(pid)) for pid in pids.split())
    saved = json.loads(shell.read("out.json"))
    assert saved["interrupted"] and len(saved["runs"]) == 2


@pytest.mark.parametrize(
    ("seconds", "errors", "conclusion"),
    [
        ((2, 1, 3), 0, "b wins, at 0.50x"),
        ((2, 1, 1), 0, "the difference between b and c is within the noise"),
        ((2, 0, 3), 0, "too small to compare"),
        ((2, 1, 3), 1, "no loop is ranked"),
    ],
)
def test_a_winner_must_stand_out_from_every_other_loop(seconds, errors, conclusion):
    runs = [
        (name, {"wall_seconds": mean * noise, "errors": errors})
        for noise in (0.98, 1, 1.02)
        for name, mean in zip("abc", seconds, strict=True)
    ]
    loops = [LoopChoice(name, "any:loop") for name in "abc"]
    (line,) = Comparison(None, loops, runs).conclusions()
    assert conclusion in line
