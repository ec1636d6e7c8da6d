"""A request that cannot be carried out gets one line, before the program has run."""

import shlex
import socket
import sys

import pytest

from aioev.cli import main


@pytest.fixture
def refused(shell, monkeypatch, capsys):
    script = shell.write("app.py", "open('ran', 'w')")
    monkeypatch.chdir(shell.folder)
    monkeypatch.setenv("PYTHONPATH", shell.env["PYTHONPATH"])

    def refused(command):
        assert main(shlex.split(command)) == 2
        output = capsys.readouterr()
        (line,) = output.err.splitlines()
        assert output.out == "" and not (shell.folder / "ran").exists()
        assert script.read_text() == "open('ran', 'w')\n"
        return line

    return refused


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run", "name a program"),
        ("run -m", "name a program"),
        ("run --fast app.py", "--fast"),
        ("walk app.py", "invalid choice"),
        ("compare missing.py", "cannot open 'missing.py'"),
        ("profile missing.py", "cannot open 'missing.py'"),
        ("profile .", "without __main__.py"),
        ("compare -m json.missing", "no module named 'json.missing'"),
        ("profile -m app.py", "no module named 'app.py'"),
        ("compare --loops asyncio,fast app.py", "unknown loop 'fast'"),
        ("compare --loops missing:loop app.py", "No module named 'missing'"),
        ("compare --loops os:getpid app.py", "not an event loop"),
        ("compare --loops asyncio --accelerate app.py", "needs aioev"),
        ("compare --runs 0 app.py", "at least 1"),
        ("compare --timeout nan app.py", "--timeout"),
        ("compare --json missing/out.json app.py", "cannot write 'missing/out.json'"),
        ("compare --json app.py app.py", "also the program"),
        ("compare --plot out.txt app.py", ".png or .svg"),
        ("profile --trace . app.py", "cannot write '.'"),
        ("profile --trace out --json out app.py", "also the other output"),
        ("compare --url 127.0.0.1:80 app.py", "not a URL"),
        ("compare --url http://127.0.0.1:port app.py", "not a URL"),
        ("compare --url http://127.0.0.1:81 --port 82 app.py", "--port is 82"),
        ("compare --load true app.py", "go together"),
        ("compare --load 'no-such-client -n 1' --port 1 app.py", "not found: no-such-client"),
        ("compare --duration 1 app.py", "need --url"),
    ],
)
def test_bad_requests(refused, command, message):
    assert message in refused(command)


def test_a_port_in_use(refused):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as other:
        port = other.getsockname()[1]
        assert "already in use" in refused(f"compare --url http://127.0.0.1:{port}/ app.py")
        assert "already in use" in refused(f"compare --load true --port {port} app.py")


def test_missing_wrk(refused, monkeypatch, port):
    monkeypatch.setenv("PATH", ".")
    assert "apt install wrk" in refused(f"compare --url http://127.0.0.1:{port}/ app.py")


def test_a_missing_rival(refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "rloop", None)
    assert "pip install rloop" in refused("compare --loops rloop app.py")


@pytest.mark.parametrize("command", ["compare", "profile"])
def test_a_missing_extra(refused, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "rich", None)
    assert "pip install 'aioev[tools]'" in refused(f"{command} app.py")


def test_a_refusal_leaves_outputs_as_they_were(refused, shell):
    shell.write("old.json", "earlier")
    refused("compare --json old.json --plot new.png --loops fast app.py")
    assert shell.read("old.json") == "earlier\n" and not (shell.folder / "new.png").exists()


@pytest.mark.parametrize("command", ["", "run", "compare", "profile"])
def test_help_has_examples(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    assert f"examples:\n  aioev {command}" in capsys.readouterr().out
