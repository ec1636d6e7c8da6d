"""pip install, the three ways that the README promises. Run with ``-m packaging``."""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = [pytest.mark.packaging, pytest.mark.time_limit(600)]

ROOT = Path(__file__).parents[2]
USE_IT = """
import asyncio, importlib.resources, sys, aioev

def serve(reader, writer):
    writer.write(b"served")
    writer.close()

async def main():
    assert type(asyncio.current_task()) is aioev.Task
    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
    print((await reader.read()).decode())

assert aioev.__file__.startswith(sys.prefix), aioev.__file__
files = {file.name for file in importlib.resources.files(aioev).iterdir()}
assert {"py.typed", "_core.pyi"} <= files, files
aioev.run(main())
"""


def run(*command, cwd, succeeds=True, **variables):
    hidden = ("PYTHONPATH", "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    done = subprocess.run(
        command,
        cwd=cwd,
        env=environment | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert (done.returncode == 0) == succeeds, done.stdout
    return done.stdout


@pytest.fixture
def clone(tmp_path):
    """What a user would clone if the working tree were committed now."""
    origin = tmp_path / "origin.git"
    git = ("git", f"--git-dir={origin}", f"--work-tree={ROOT}")
    identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    run("git", "init", "--bare", origin, cwd=tmp_path)
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, *identity, "commit", "--no-gpg-sign", "--message=Snapshot", cwd=ROOT)
    run("git", "clone", origin, "clone", cwd=tmp_path)
    return tmp_path / "clone"


@pytest.fixture
def python(tmp_path):
    """The interpreter of an empty virtual environment."""
    venv.create(tmp_path / "venv", symlinks=True)
    return tmp_path / "venv/bin/python"


def pip_install(python, requirement, **options):
    command = (sys.executable, "-m", "pip", "--python", python, "install", "--no-cache-dir")
    return run(*command, requirement, cwd=python.parent, **options)


def sdist_of(clone):
    build = "from setuptools import build_meta; build_meta.build_sdist('..')"
    run(sys.executable, "-c", build, cwd=clone)
    [archive] = clone.parent.glob("aioev-*.tar.gz")
    return archive


def git_url_of(clone):
    return f"git+{clone.as_uri()}"


@pytest.mark.parametrize("source", [Path, sdist_of, git_url_of], ids=["clone", "sdist", "git URL"])
def test_installed_package_works_outside_the_checkout(source, clone, python, tmp_path):
    pip_install(python, source(clone))
    clone.rename(tmp_path / "moved away")
    assert run(python, "-I", "-c", USE_IT, cwd=python.parent) == "served\n"
    assert "usage: aioev" in run(python.with_name("aioev"), "--help", cwd=python.parent)


def test_missing_libev_headers_give_one_clear_message(clone, python, tmp_path):
    (headers := tmp_path / "include").mkdir()
    (headers / "ev.h").write_text("#include <a header that is not installed>\n")
    output = pip_install(python, clone, succeeds=False, CPATH=str(headers))
    assert output.count("apt-get install libev-dev") == 1
    assert "Traceback" not in output
    assert not re.search(r"src/\S+\.[ch]\b", output), "it went on to compile aioev"


def test_untested_platform_is_named(clone):
    pretend = "import runpy, setuptools.command.build_ext, sys; sys.platform = 'plan9'"
    output = run(
        sys.executable, "-c", f"{pretend}; runpy.run_path('setup.py')", cwd=clone, succeeds=False
    )
    assert "Linux only" in output and "plan9" in output
    assert "Traceback" not in output
