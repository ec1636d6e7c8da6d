"""`aioev run` differs from `python` only in the loop."""

import signal
import sys

import pytest

SELF_PORTRAIT = """
    import asyncio, sys

    async def main():
        print(sys.argv, sys.path, __name__, sorted(globals()), sys.stdin.read())
        raise ValueError("on purpose")

    asyncio.run(main())
"""
PRINT_LOOP = """
    import asyncio, sys

    async def name():
        return type(asyncio.get_running_loop()).__module__.partition(".")[0]
"""


@pytest.mark.parametrize("program", [["app/__main__.py"], ["app"], ["-m", "app"], ["-mapp"]])
def test_the_program_sees_what_it_sees_under_python(shell, program):
    shell.write("app/__main__.py", SELF_PORTRAIT)
    words = [*program, "--help", "--", "--accelerate", "a b", "", "-m"]
    expected = shell.python(*words, input="typed")
    actual = shell.aioev("run", *words, input="typed")
    assert "typed" in expected.stdout
    assert (actual.returncode, actual.stdout, actual.stderr) == (
        1,
        expected.stdout,
        expected.stderr,
    )


def test_modules_beside_the_script_come_first(shell):
    shell.write("app/selectors.py", "mine = True")
    shell.write("app/main.py", "import selectors, sys; sys.exit(7 * selectors.mine)")
    assert shell.aioev("run", "app/main.py").returncode == 7


def test_an_existing_sitecustomize_still_runs(shell):
    shell.write("extra/sitecustomize.py", "mine = True")
    shell.env["PYTHONPATH"] += f":{shell.folder}/extra"
    result = shell.aioev("run", "-c", "import sitecustomize; print(sitecustomize.mine)")
    assert result.stdout == "True\n"


def test_workers_and_threads_run_on_aioev(shell):
    source = """
    import multiprocessing
    from concurrent.futures import ThreadPoolExecutor

    def show():
        print(asyncio.run(name()), flush=True)

    if __name__ == "__main__":
        for method in ("fork", "spawn", "forkserver"):
            worker = multiprocessing.get_context(method).Process(target=show)
            worker.start()
            worker.join()
        ThreadPoolExecutor().submit(show).result()
    """
    shell.write("app.py", PRINT_LOOP + source)
    result = shell.python("-W", "error", "-m", "aioev", "run", "app.py")
    assert (result.stdout.split(), result.stderr) == (["aioev"] * 4, "")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_as_it_ends_python(shell, number):
    source = """
    import asyncio

    async def main():
        print(flush=True)
        while True:
            await asyncio.sleep(0.01)

    asyncio.run(main())
    """
    shell.write("app.py", source)
    process = shell.start("run", "app.py")
    process.stdout.readline()
    process.send_signal(number)
    assert process.wait(60) == -number


def test_the_placeholder_names_the_factory(shell):
    source = """
    import pkgutil
    factory = pkgutil.resolve_name(sys.argv[1].removeprefix("--loop="))
    print(sys.argv[1:], asyncio.Runner(loop_factory=factory).run(name()))
    """
    shell.write("app.py", PRINT_LOOP + source)
    result = shell.aioev("run", "app.py", "--loop={loop}", "{other}")
    assert result.stdout == "['--loop=aioev:new_event_loop', '{other}'] aioev\n"
    assert "aioev:" not in result.stderr


def test_another_loop_is_pointed_out_once(shell):
    source = """
    for _ in range(2):
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            print(runner.run(name()))
    """
    shell.write("app.py", PRINT_LOOP + source)
    result = shell.aioev("run", "app.py")
    assert (result.returncode, result.stdout.split()) == (0, ["asyncio"] * 2)
    (line,) = result.stderr.splitlines()
    assert "SelectorEventLoop" in line and "{loop}" in line


def test_resetting_the_policy_keeps_aioev(shell):
    source = "\n    asyncio.set_event_loop_policy(None); print(asyncio.run(name()))"
    shell.write("app.py", PRINT_LOOP + source)
    assert shell.aioev("run", "app.py").stdout == "aioev\n"


def test_run_needs_no_other_package(shell):
    shell.write("app.py", PRINT_LOOP + "\n    print(asyncio.run(name()))")
    for package in ("matplotlib", "psutil", "rich"):
        shell.write(f"{package}.py", "raise ImportError")
    assert shell.aioev("run", "app.py").stdout == "aioev\n"


@pytest.mark.parametrize(
    "head", [f"#!{sys.executable} -E", "#!/usr/bin/env python3", "#!/bin/sh"], ids=range(3)
)
def test_an_installed_command(shell, head):
    app = shell.write("app.py", PRINT_LOOP + "\n    print(asyncio.run(name()), sys.argv[1:])")
    body = f'exec "{sys.executable}" app.py "$@"' if head.endswith("sh") else app.read_text()
    shell.write("bin/server", f"{head}\n{body}").chmod(0o755)
    (shell.folder / "server").mkdir()  # A project's folder often has its server's name.
    shell.env["PATH"] += f":{shell.folder}/bin"
    result = shell.aioev("run", "server", "--loop", "{loop}")
    assert (result.stdout, result.stderr) == ("aioev ['--loop', 'aioev:new_event_loop']\n", "")


def test_another_python_is_pointed_out_unless_the_program_started_it(shell):
    another = ["env", "AIOEV_PYTHON=another", sys.executable, "-c", "import asyncio"]
    assert "is not aioev's Python" in shell.aioev("run", *another).stderr
    result = shell.aioev("run", "-c", f"import subprocess; subprocess.run({another}, check=True)")
    assert (result.returncode, result.stderr) == (0, "")


def test_a_file_comes_before_a_command_of_its_name(shell):
    shell.write("sh", "print('the file')")
    assert shell.aioev("run", "sh").stdout == "the file\n"


def test_the_batching_loop(shell):
    source = "import asyncio, sys; print(asyncio.new_event_loop()._batches_writes, sys.argv[1])"
    result = shell.aioev("run", "--loop", "aioev-batching", "-c", source, "{loop}")
    assert result.stdout == "True aioev:new_batching_loop\n"


@pytest.mark.parametrize("installed", [False, True])
def test_standing_in_for_uvloop(shell, installed):
    source = """
    import importlib.metadata, importlib.util, uvloop
    from uvloop.loop import Loop

    assert importlib.metadata.version("uvloop") == uvloop.__version__

    def run_on(factory):
        with asyncio.Runner(loop_factory=factory) as runner:
            assert isinstance(runner.get_loop(), uvloop.Loop)
            return runner.run(name())

    print(uvloop.run(name(), debug=False), run_on(uvloop.new_event_loop), run_on(Loop))
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    print(asyncio.run(name()))
    asyncio.set_event_loop_policy(asyncio.DefaultEventLoopPolicy())
    uvloop.install()
    assert isinstance(asyncio.get_event_loop_policy(), uvloop.EventLoopPolicy)
    print(asyncio.run(name()))
    if importlib.util.find_spec("rsloop"):
        import rsloop
        print(run_on(rsloop.new_event_loop))
    """
    shell.write("app.py", PRINT_LOOP + source)
    for rival in ("uvloop", "rsloop") * installed:
        shell.write(f"{rival}.py", "raise ImportError('the real one')")
    result = shell.aioev("run", "--as-uvloop", "app.py")
    assert result.returncode == 0 and "aioev:" not in result.stderr, result.stderr
    assert set(result.stdout.split()) == {"aioev"} and result.stdout.count("aioev") >= 5 + installed


def test_a_python_without_policies(shell):
    source = """
    import asyncio, runpy
    from aioev.cli.program import STARTUP_FOLDER

    startup = runpy.run_path(STARTUP_FOLDER / "sitecustomize.py", run_name="sitecustomize")
    asyncio.__dict__.pop("set_event_loop_policy", None)

    class Mine(asyncio.SelectorEventLoop): pass
    async def main(): print(type(asyncio.get_running_loop()).__name__)

    assert startup["make_default"](asyncio, Mine) == {}
    asyncio.run(main())
    """
    assert shell.python(shell.write("app.py", source)).stdout == "Mine\n"
