"""What works under `python` works under the command too, or fails with its true cause."""

import os
import resource

import pytest

ONCE = ["--loops", "aioev", "--runs", "1"]
COMPARE = ["compare", *ONCE]
EVERY_COMMAND = pytest.mark.parametrize(
    "command", [["run"], COMPARE, ["profile"]], ids=lambda words: words[0]
)
RUN_LOOP = "import asyncio; asyncio.run(asyncio.sleep(0))"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_program_may_drop_its_privileges(compare):
    """Servers that start as root do so before they serve."""
    result = compare(*ONCE, "-c", f"import asyncio, os; os.setuid(65534); {RUN_LOOP}")
    assert (result.returncode, result.stderr) == (0, "")


@EVERY_COMMAND
def test_a_program_may_clear_its_environment_and_close_its_descriptors(shell, command):
    source = f"import os; os.environ.clear(); os.closerange(3, 256); {RUN_LOOP}"
    result = shell.aioev(*command, "--accelerate", "-c", source)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("command", [COMPARE, ["profile"]], ids=lambda words: words[0])
def test_an_output_that_cannot_encode_a_name(shell, command):
    shell.env["PYTHONIOENCODING"] = "latin-1"
    result = shell.aioev(
        *command, "-c", "import asyncio\nasync def 処理(): pass\nasyncio.run(処理())"
    )
    assert result.returncode == 0 and r"\u51e6\u7406" in result.stdout, result.stderr


@pytest.mark.parametrize(
    ("before", "after"), [("", ""), (RUN_LOOP, RUN_LOOP)], ids=["no loop yet", "a loop in each"]
)
def test_a_program_that_daemonises(compare, shell, before, after):
    source = f"""
    import os, signal
    {before}
    ready, started = os.pipe()
    if os.fork():
        os.read(ready, 1)
        os._exit(0)
    os.setsid()
    {after}
    os.write(started, b".")
    signal.pause()
    """
    result = compare(*ONCE, shell.write("app.py", source))
    assert (result.returncode, result.stdout) == (1, "") and "daemonised" in result.stderr


def test_a_helper_that_is_left_behind_is_no_daemon(compare):
    source = f"import subprocess; subprocess.Popen(['sleep', '600']); {RUN_LOOP}"
    assert compare(*ONCE, "-c", source).returncode == 0


@pytest.mark.parametrize("room", [0, 1000])
def test_a_full_temporary_folder(shell, room):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    shell.env["PYTHONDONTWRITEBYTECODE"] = "1"
    result = shell.finish(shell.start(*COMPARE, "-c", RUN_LOOP, preexec_fn=limit_files))
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2 and "temporary folder" in line and "TMPDIR" in line


def test_a_temporary_folder_that_fills_up_during_a_run(shell):
    source = """
    import os, psutil, resource
    compare = psutil.Process(os.getppid()).ppid()
    resource.prlimit(compare, resource.RLIMIT_FSIZE, (1000, 1000))
    raise SystemExit(1)
    """
    shell.env["PYTHONDONTWRITEBYTECODE"] = "1"
    result = shell.aioev(*COMPARE, shell.write("app.py", source))
    assert result.returncode == 1 and "temporary folder" in result.stderr


def test_no_room_for_the_report(shell):
    with open("/dev/full", "w") as full:
        result = shell.finish(shell.start(*COMPARE, "-c", RUN_LOOP, stdout=full))
    assert result.returncode == 1
    assert result.stderr == "aioev: cannot write the report: No space left on device\n"
