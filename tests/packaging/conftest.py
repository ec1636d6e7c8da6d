"""Builds and environments that these tests share. They run with ``-m packaging``."""

import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, cwd=None, status=0, **variables):
    """Return all that the command printed. It sees nothing of this checkout."""
    hidden = ("PYTHONPATH", "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    done = subprocess.run(
        command,
        cwd=cwd,
        # The release flags take several times as long, and every other test runs on them.
        env=environment | {"AIOEV_CFLAGS": "-O0"} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


class Environment:
    """A virtual environment, empty at first."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.folder, self.python = folder, folder / "bin/python"
        [self.packages] = folder.glob("lib/*/site-packages")

    def run(self, *command, **options):
        path = f"{self.python.parent}:{os.environ['PATH']}"
        return run(*command, **{"cwd": self.folder, "PATH": path} | options)

    def pip_install(self, *requirements, **options):
        pip = (sys.executable, "-m", "pip", "--python", self.python)
        return self.run(*pip, "install", "--no-cache-dir", *requirements, **options)

    def uv_install(self, *requirements, **options):
        command = (sys.executable, "-m", "uv", "pip", "install", "--python", self.python)
        return self.run(*command, *requirements, **options)


def clone_into(folder):
    """What a user would clone if the working tree were committed now."""
    origin = folder / "origin.git"
    git = ("git", f"--git-dir={origin}", f"--work-tree={ROOT}")
    identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    run("git", "init", "--bare", origin)
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, *identity, "commit", "--no-gpg-sign", "--message=Snapshot", cwd=ROOT)
    run("git", "clone", origin, folder / "clone")
    return folder / "clone"


@pytest.fixture
def clone(tmp_path):
    return clone_into(tmp_path)


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "venv")


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """The manual's recipe, run as it stands: the wheel from pip, and the one that carries libev."""
    clone = clone_into(tmp_path_factory.mktemp("recipe"))
    manual = (clone / "docs/install.md").read_text()
    recipe = re.search(r"## A wheel that stands alone.*?```sh\n(.*?)```", manual, re.DOTALL)[1]
    builder = Environment(clone.with_name("venv"))
    builder.uv_install("pip")
    builder.run("sh", "-ec", recipe, cwd=clone)
    [plain], [standalone] = clone.glob("build/wheel/*.whl"), clone.glob("dist/*.whl")
    return {"plain": plain, "standalone": standalone}


@pytest.fixture(scope="session")
def without_extension(tmp_path_factory):
    """An environment in which aioev was installed with no extension, and with no compiler."""
    clone = clone_into(tmp_path_factory.mktemp("fallback"))
    environment = Environment(clone.with_name("venv"))
    environment.pip_install(clone, AIOEV_NO_EXTENSION="1", CC="false")
    shutil.rmtree(clone)
    return environment
