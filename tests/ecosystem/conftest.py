"""Real servers on loopback, and the recipes of docs/frameworks.md as files and commands."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from ecosystem.processes import free_port, running, wait_for_port, wait_until

import aioev

HERE = Path(__file__).parent
MANUAL = (HERE.parents[1] / "docs" / "frameworks.md").read_text()


@pytest.fixture(scope="session")
def postgres_url():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    user = "postgres" if os.getuid() == 0 else None  # It refuses to run as root.
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        initdb = [programs / "initdb", "--no-sync", "--auth=trust", "--username=test", folder]
        subprocess.run(initdb, user=user, cwd=folder, check=True)
        server = [programs / "postgres", "-F", "-D", folder, "-k", folder]
        with running([*server, "-h", "127.0.0.1", "-p", str(port)], user=user, cwd=folder):
            probe = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
            wait_until(lambda: subprocess.run(probe).returncode == 0)
            yield f"postgresql://test@127.0.0.1:{port}/postgres"


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with running(command, cwd=tmp_path_factory.mktemp("redis")):
        wait_for_port(port)
        yield f"redis://127.0.0.1:{port}"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Work in a folder that holds app.py and each file that the manual shows."""
    for name, source in re.findall(r"```python\n# (\S+\.py)\n(.*?)```", MANUAL, re.DOTALL):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    shutil.copy(HERE / "app.py", tmp_path)
    package_parent = Path(aioev.__file__).parents[1]
    monkeypatch.setenv("PYTHONPATH", str(package_parent.resolve()))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def documented(project):
    """Find the manual's command that starts so, and run it from this virtual environment."""

    def command(start):
        (line,) = (line for line in MANUAL.splitlines() if line.startswith(start))
        program, *arguments = shlex.split(line)
        return [Path(sys.executable).with_name(program), *arguments]

    return command
