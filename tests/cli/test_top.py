"""`aioev top`."""

import json
import os
import pty
import re
import signal
import socket
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.stalls import HAS_GIL

POOL = """
import aioev, asyncio, contextlib, sys, time

@contextlib.asynccontextmanager
async def borrow():
    async with pool:  # [bold]\x1b[2J
        yield

async def request():
    async with borrow():
        pass

async def main(count):
    tasks = [asyncio.create_task(request()) for _ in range(count)]
    await asyncio.sleep(0.3)
    tasks.append(asyncio.create_task(request()))
    await asyncio.sleep(0)
    print(flush=True)
    sys.stdin.readline()
    print("still working", flush=True)
    await asyncio.sleep(100)

pool = asyncio.Semaphore(0)
aioev.monitor(0.05)
aioev.run(main(int(sys.argv[1])))
"""


def start(shell, source, *arguments):
    program = shell.start_python(shell.write("app.py", source), *arguments)
    program.stdout.readline()
    return program


def snapshot(shell, pid):
    result = shell.aioev("top", "--once", "--json", "out.json", pid)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout, json.loads(shell.read("out.json"))["processes"]


def address_of(pid):
    return "\0" + re.search(rf"@(aioev-top-{pid}-\w+)", Path("/proc/net/unix").read_text())[1]


@pytest.mark.parametrize("count", [36, 99_999])
def test_tasks_are_grouped_by_their_await_while_the_loop_is_blocked(shell, count):
    program = start(shell, POOL, count)
    time.sleep(0.1)
    screen, (process,) = snapshot(shell, program.pid)
    (loop,) = process["loops"]
    (wait,) = loop["waits"]
    assert (wait["name"], wait["line"], wait["tasks"]) == ("borrow", 5, count + 1)
    assert wait["longest_seconds"] >= 0.3 and loop["tasks"] == count + 2
    assert loop["current_stall"]["seen_at"][0]["source"] == "sys.stdin.readline()"
    assert re.search(rf"{count + 1:,} .* borrow +app.py:5 +async with pool:", screen)
    assert "is stalled now" in screen and r"# [bold]\x1b[2J" in screen and "\x1b" not in screen


def test_looking_at_tasks_leaves_no_object_behind_for_each(shell):
    """They would bring on a collection, and so a stall."""
    source = POOL.replace("sys.stdin.readline()", "count_new_blocks()").replace(
        "pool = ",
        "def count_new_blocks():\n"
        "    before = sys.getallocatedblocks()\n"
        "    input()\n"
        "    print(sys.getallocatedblocks() - before)\n"
        "pool = ",
    )
    program = start(shell, source, 30_000)
    assert snapshot(shell, program.pid)[1][0]["loops"][0]["waits"][0]["tasks"] == 30_001
    print(file=program.stdin, flush=True)
    assert int(program.stdout.readline()) < 15_000


@pytest.mark.skipif(not HAS_GIL, reason="there is no GIL")
def test_it_answers_while_no_python_code_can_run(shell):
    source = """
    import aioev, ctypes

    async def frozen():
        print(flush=True)
        ctypes.PyDLL(None).sleep(100)

    aioev.monitor()
    aioev.run(frozen())
    """
    screen, _ = snapshot(shell, start(shell, source).pid)
    assert "is stuck" in screen and 'app.py", line 5, in frozen' in screen


def test_workers_are_found_from_their_master(shell):
    source = """
    import aioev, asyncio, os, sys

    async def main():
        os.write(1, b"\\n")
        await asyncio.to_thread(sys.stdin.read)

    aioev.monitor()
    for _ in range(2):
        if os.fork() == 0:
            sys.exit(aioev.run(main()))
    os.wait(), os.wait()
    """
    master = start(shell, source)
    master.stdout.readline()
    screen, processes = snapshot(shell, master.pid)
    assert len({process["pid"] for process in processes} - {master.pid}) == 2
    assert re.search(r"\n +2 .* main ", screen)
    assert shell.finish(master).stderr.count("Traceback") == 0


def test_stalled_and_garbled_clients_do_no_harm(shell):
    program = start(shell, POOL, 1)
    with ExitStack() as stack:
        for number in range(60):
            client = stack.enter_context(socket.socket(socket.AF_UNIX))
            client.connect(address_of(program.pid))
            try:
                client.send(b"\xff" * 1000 * (number % 2), socket.MSG_DONTWAIT)
            except BrokenPipeError:  # It has been answered already.
                continue
            if number % 3 == 0:
                client.close()
        assert snapshot(shell, program.pid)[1][0]["loops"][0]["tasks"] == 3
    print(file=program.stdin, flush=True)
    assert program.stdout.readline() == "still working\n"
    program.kill()
    assert "Traceback" not in program.stderr.read()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_another_user_is_told_nothing(shell):
    program = start(shell, POOL, 1)
    source = f"""
    import os, socket
    from aioev.cli.top.client import take_snapshots
    os.setuid(65534)
    client = socket.socket(socket.AF_UNIX)
    client.connect({address_of(program.pid)!r})
    print(client.recv(100))
    take_snapshots({program.pid})
    """
    result = shell.python(shell.write("other.py", source))
    assert result.stdout == "b''\n" and "another user's" in result.stderr


def test_an_unmonitored_process_gets_one_line_whoever_claims_to_be_it(shell):
    program = start(shell, "print(flush=True); input()")
    with socket.socket(socket.AF_UNIX) as impostor:
        impostor.bind(f"\0aioev-top-{program.pid}-00")
        impostor.listen()
        result = shell.aioev("top", program.pid)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "AIOEV_MONITOR=0.1" in result.stderr


def test_a_process_that_does_not_exist(shell):
    result = shell.aioev("top", 2**31)
    assert (result.returncode, result.stderr) == (2, f"aioev: there is no process {2**31}\n")


@pytest.mark.parametrize("ending", ["q", "Ctrl-C", "the process ends"])
def test_the_live_view(shell, ending):
    program = start(shell, POOL, 36)
    ours, theirs = pty.openpty()
    shell.env |= {"TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
    top = shell.start("top", program.pid, stdin=theirs, stdout=theirs)
    os.close(theirs)
    with open(ours, "r+b", buffering=0) as terminal:
        screen = b""
        while b"borrow" not in screen:
            screen += terminal.read(10_000)
        if ending == "q":
            terminal.write(b"q")
        elif ending == "Ctrl-C":
            top.send_signal(signal.SIGINT)
        else:
            program.kill()
        while b"\x1b[?1049l" not in screen:  # The terminal has its own screen back.
            screen += terminal.read(10_000)
        assert top.wait() == 0 and "Traceback" not in top.stderr.read()
