"""Real servers on loopback, and the recipes of docs/frameworks.md as files and commands."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import aioev
from benchmarks import databases

HERE = Path(__file__).parent
MANUAL = (HERE.parents[1] / "docs" / "frameworks.md").read_text()


@pytest.fixture(scope="session")
def postgres_url():
    with databases.postgresql() as url:
        yield url


@pytest.fixture(scope="session")
def redis_url():
    with databases.redis() as url:
        yield url


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Work in a folder that holds the sample apps and each file that the manual shows."""
    shutil.copytree(HERE / "project", tmp_path, dirs_exist_ok=True)
    for name, source in re.findall(r"`(\S+\.\w+)`:\n\n```(?:python|json)\n(.*?)```", MANUAL, re.S):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    package_parent = Path(aioev.__file__).parents[1]
    monkeypatch.setenv("PYTHONPATH", str(package_parent.resolve()))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def documented(project):
    """Find the manual's command that starts so, and run it from this virtual environment."""

    def command(start):
        (line,) = (line for line in MANUAL.splitlines() if line.startswith(start))
        # The package is on the path, but its console script is not installed.
        return ["env", *shlex.split(line.replace("aioev run", "python -m aioev run"))]

    return command
