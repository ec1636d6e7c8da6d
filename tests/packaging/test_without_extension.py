"""Where the extension does not run, the same program and command line run on stock asyncio."""

import json
import sys
import textwrap
from pathlib import Path

import pytest

import aioev

pytestmark = [pytest.mark.packaging, pytest.mark.time_limit(600)]

APP = Path(__file__).with_name("app.py")
WARNING = "RuntimeWarning: aioev is using stock asyncio"


def python(environment, source, *options):
    return environment.run("python", *options, "-c", textwrap.dedent(source))


@pytest.mark.parametrize(
    "pretence",
    [
        "sys.platform = 'darwin'",
        "sys.implementation.name = 'pypy'",
        "NEWEST_PYTHON = (3, 10)",
    ],
)
def test_other_systems_build_without_a_compiler(pretence, clone, environment):
    script = clone / "setup.py"
    script.write_text(script.read_text().replace("\nif wants_", f"\n{pretence}\nif wants_"))
    environment.run(sys.executable, script, "build", cwd=clone, CC="false")
    assert list(clone.glob("build/**/aioev/__init__.py"))
    assert not list(clone.glob("build/**/*.so"))


def test_wheel_is_tagged_for_its_own_python_only(without_extension):
    [tags] = without_extension.packages.glob("aioev-*/WHEEL")
    assert "none-any" not in tags.read_text()


def test_program_runs_with_one_warning(without_extension):
    output = without_extension.run("python", "-W", "always", APP)
    assert output.count(WARNING) == 1
    assert json.loads(output.splitlines()[-1]) == {"native": False, "accelerated": []}


def test_import_is_silent_and_gives_every_public_name(without_extension):
    names = ", ".join(name for name in aioev.__all__ if name != "EventLoopPolicy")
    assert python(without_extension, f"from aioev import {names}", "-W", "error") == ""


def test_each_way_in_gives_a_stock_loop_and_only_the_first_warns(without_extension):
    source = """
        import asyncio, aioev

        async def main():
            loop = asyncio.get_running_loop()
            assert type(loop).call_soon is asyncio.BaseEventLoop.call_soon
            assert type(loop) is aioev.Loop and type(asyncio.current_task()) is asyncio.Task

        for factory in aioev.new_event_loop, aioev.new_batching_loop, aioev.Loop:
            aioev.run(main(), loop_factory=factory)
        aioev.install()
        asyncio.run(main())
    """
    assert python(without_extension, source, "-W", "always").count(WARNING) == 1


def test_monitoring_is_harmless(without_extension):
    source = """
        import asyncio, aioev

        async def main():
            loop = asyncio.get_running_loop()
            print(set(loop.stats()), loop.health().stalls)

        aioev.monitor()
        aioev.run(main())
    """
    assert python(without_extension, source, "-W", "ignore") == "{0} 0\n"


def test_needs_nothing_that_windows_lacks(without_extension):
    source = """
        import asyncio, os, signal, sys

        for name in "fcntl grp pty pwd resource termios tty".split():
            sys.modules[name] = None
        del os.fork, os.register_at_fork, os.getuid, os.sched_getaffinity, os.wait4
        del signal.SIGPIPE, signal.SIGHUP, signal.SIGCHLD, signal.SIGQUIT, signal.SIGKILL

        from aioev import *
        from aioev.cli import main
        run(asyncio.sleep(0))
        main(["--help"])
    """
    assert "usage: aioev" in python(without_extension, source)


def test_needs_no_policies(without_extension):
    source = """
        import asyncio
        del asyncio.set_event_loop_policy  # as Python 3.16 does
        from aioev import *
        install()
        print(run(asyncio.sleep(0, "ran")))
    """
    output = python(without_extension, source, "-W", "always")
    assert output.count(WARNING) == 1 and output.endswith("ran\n")


def test_run_command_runs_the_program(without_extension):
    assert '"native": false' in without_extension.run("aioev", "run", APP)


@pytest.mark.parametrize("command", ["compare", "profile"])
def test_commands_that_measure_refuse(command, without_extension):
    [refusal] = without_extension.run("aioev", command, APP, status=2).splitlines()
    assert "no extension" in refusal
