"""`aioev compare` on programs that run to their end."""

import json
import os
import pty
import shlex
import signal
import sys
from xml.etree import ElementTree

import psutil
import pytest

from aioev.cli.compare.trials import Trial

PYTHON = shlex.quote(sys.executable)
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
    assert f"{wall['ratio']:.2f}x" in result.stdout and "Switch from asyncio to" in result.stdout
    assert saved["confidence"] == 0.99 and saved["stopped_by"] == "runs"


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
def test_a_bad_run_gives_no_figures(compare, shell, source, cause):
    shell.write("app.py", f"import asyncio, os, sys; os.write(2, b'last words\\n'); {source}")
    result = compare("--loops", "aioev", "--json", "out.json", "app.py")
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr and "last words" in result.stderr
    saved = json.loads(shell.read("out.json"))
    assert saved["runs"] == [] and cause in saved["failures"][0]["cause"]


def test_the_right_class_from_the_wrong_factory_is_another_loop(compare, shell):
    shell.write("mine.py", "import asyncio\ndef make(): return asyncio.SelectorEventLoop()")
    source = "import asyncio; asyncio.SelectorEventLoop().run_until_complete(asyncio.sleep(0))"
    result = compare("--loops", "mine:make", "-c", source)
    assert result.returncode == 1 and "another loop" in result.stderr


def test_a_timeout(compare):
    result = compare("--timeout", 0.1, "-c", "import signal; signal.pause()")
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


def test_it_stops_when_the_answer_is_clear(compare, shell, monkeypatch):
    seconds = {"A": 1, "B": 10}
    monkeypatch.setattr(Trial, "measure", lambda _, each: {"wall_seconds": seconds[each.name]})
    commands = ["--command", "true", "--command", "true"]
    result = compare(*commands, "--json", "out.json", "--fail-if-slower", "5%")
    assert result.returncode == 3, result.stderr
    assert "B is 900.0% worse than A in wall time" in result.stdout
    saved = json.loads(shell.read("out.json"))
    assert (saved["rounds"], saved["stopped_by"]) == (5, "clear")
    assert saved["fail_if_slower"] == {"percent": 5, "passed": False}


def test_it_stops_when_the_time_is_used(compare, shell):
    commands = ["--command", "echo A >> log", "--command", "echo B >> log"]
    result = compare(*commands, "--time-limit", 0.001, "--fail-if-slower", 1e9)
    assert result.returncode == 0 and shell.read("log").split() == ["B", "A", "A", "B"]
    for text in ("B: echo B >> log", "Cannot tell", "time limit of 0.001 s", "Passed", "in doubt"):
        assert text in result.stdout


def test_commands_on_a_chosen_loop(compare, shell):
    shell.write("app.py", LOG_LOOP + "\n    assert sys.argv[1] == 'aioev:new_event_loop'")
    commands = [f"--command={PYTHON} app.py {{loop}} {word}" for word in ("old", "new")]
    result = compare(*commands, "--loops", "aioev", "--runs", 1)
    assert "Switch from A on aioev to B on aioev?" in result.stdout, result.stderr
    assert shell.read("log").split() == ["aioev"] * 4


@pytest.mark.parametrize(
    ("wanted", "factory"), [("aioev", "new_batching_loop"), ("aioev-batching", "new_event_loop")]
)
def test_one_of_aioevs_loops_does_not_pass_for_the_other(compare, wanted, factory):
    source = f"import aioev, asyncio; aioev.run(asyncio.sleep(0), loop_factory=aioev.{factory})"
    result = compare("--loops", wanted, "-c", source)
    assert result.returncode == 1 and "another loop" in result.stderr


def test_the_real_uvloop_meets_its_stand_ins(shell):
    shell.write(
        "uvloop.py",
        """
        import asyncio

        class Loop(asyncio.SelectorEventLoop): pass
        def new_event_loop(): return Loop()
        def run(main):
            with asyncio.Runner(loop_factory=Loop) as runner:
                runner.run(main)
        """,
    )
    shell.write("app.py", LOG_LOOP.replace("asyncio.run(", "import uvloop; uvloop.run("))
    options = ["--as-uvloop", "--loops", "uvloop,asyncio,aioev", "--runs", 1]
    assert shell.aioev("compare", *options, "app.py").returncode == 0
    assert shell.read("log").split()[3:] == ["uvloop", "asyncio", "aioev"]
