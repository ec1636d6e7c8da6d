"""The command line is tested as a user meets it: in a fresh process, in an empty folder."""

import inspect
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import aioev
from aioev.cli import main

FORCE_COLOUR = ("FORCE_COLOR", "TTY_COMPATIBLE")


class Shell:
    def __init__(self, folder):
        self.folder = folder
        self.started = []
        self.env = os.environ | {"PYTHONPATH": str(Path(aioev.__file__).parents[1])}
        for forces_colour in FORCE_COLOUR:
            self.env.pop(forces_colour, None)

    def write(self, name, source):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(inspect.cleandoc(source) + "\n")
        return path

    def read(self, name):
        return (self.folder / name).read_text()

    def start_python(self, *words, **options):
        defaults = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            [sys.executable, *map(str, words)],
            cwd=self.folder,
            env=self.env,
            text=True,
            start_new_session=True,
            **defaults | options,
        )
        self.started.append(process)
        return process

    def start(self, *words, **options):
        return self.start_python("-m", "aioev", *words, **options)

    def finish(self, process, input=None):
        stdout, stderr = process.communicate(input, timeout=120)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def python(self, *words, input=None):
        return self.finish(self.start_python(*words), input)

    def aioev(self, *words, input=None):
        return self.finish(self.start(*words), input)

    def wait_for_lines(self, name, count=1):
        path, deadline = self.folder / name, time.monotonic() + 60
        while not path.exists() or path.read_text().count("\n") < count:
            assert time.monotonic() < deadline, f"{name} did not get {count} lines"
            time.sleep(0.01)
        return path.read_text().splitlines()


@pytest.fixture(autouse=True)
def forked():
    return False


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path)
    yield shell
    for process in shell.started:
        with process:
            process.kill()


@pytest.fixture
def compare(shell, monkeypatch, capsys):
    """`aioev compare` in this process, which saves importing its packages for every test."""

    def compare(*words):
        monkeypatch.chdir(shell.folder)
        monkeypatch.setenv("PYTHONPATH", shell.env["PYTHONPATH"])
        status = main(["compare", *map(str, words)])
        return subprocess.CompletedProcess(words, status, *capsys.readouterr())

    for forces_colour in FORCE_COLOUR:
        monkeypatch.delenv(forces_colour, raising=False)
    monkeypatch.setattr(sys, "__stdin__", None)
    return compare


@pytest.fixture
def port():
    """Held, so that no outgoing connection takes it. A server with SO_REUSEADDR can still bind."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        yield holder.getsockname()[1]


@pytest.fixture
def examples():
    return Path(__file__).parents[2] / "examples"
