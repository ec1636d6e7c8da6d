"""A request that cannot be carried out gets one line, before the program has run."""

import shlex
import socket
import sys
import tomllib
from pathlib import Path

import pytest

from aioev.cli import main, packages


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
        ("compare --body '' app.py", "need --url"),
        ("compare --url http://127.0.0.1:81 --method head app.py", "invalid choice"),
        ("compare --url http://127.0.0.1:81 --header Accept app.py", "one line"),
        ("compare --url http://127.0.0.1:81 --header 'A: b\nC: d' app.py", "one line"),
        ("compare --url http://127.0.0.1:81 --header 'content-length: 1' app.py", "from the body"),
        ("compare --url http://127.0.0.1:81 --body-file no.json app.py", "cannot read 'no.json'"),
        ("compare --url http://127.0.0.1:81 --body-file /dev/zero app.py", "64 MiB"),
        ("compare --url http://127.0.0.1:81 --body-file b --json b app.py", "also an input"),
        ("compare --url http://127.0.0.1:81 --connections 9999999999 app.py", "ulimit -n"),
        ("compare --runs 2 --time-limit 9 app.py", "not allowed with"),
        ("compare --fail-if-slower much app.py", "not a percentage"),
        ("compare --fail-if-slower 5 --loops aioev app.py", "needs two"),
        ("compare --command true", "a second --command"),
        ("compare --command true --command true app.py", "not both"),
        ("compare --command true --command app.py", "write `python app.py`"),
        ("compare --command true --command 'echo {loop}'", "need --loops"),
        ("compare --as-uvloop --loops mine:make app.py", "--as-uvloop works only with"),
        ("compare no-such-server app:app", "no such command"),
        ("run no-such-server", "no such command"),
        ("run --loop fast app.py", "invalid choice"),
        ("profile --loop asyncio app.py", "invalid choice"),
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


@pytest.mark.parametrize("command", ["compare --loops rloop", "run --loop rloop"])
def test_a_missing_rival(refused, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "rloop", None)
    assert "-m pip install rloop`" in refused(f"{command} app.py")


@pytest.mark.parametrize(
    ("command", "package"),
    [("compare", "psutil"), ("profile", "rich"), ("compare --plot out.png", "matplotlib")],
)
def test_a_missing_package_comes_with_commands_that_install_it(
    refused, monkeypatch, command, package
):
    monkeypatch.setitem(sys.modules, package, None)
    wanted = f"{package}>={packages.LOWEST_VERSIONS[package]}"
    assert [shlex.split(each) for each in refused(f"{command} app.py").split("`")[1::2]] == [
        [sys.executable, "-m", "pip", "install", wanted],
        ["uv", "pip", "install", "--python", sys.executable, wanted],
    ]


def test_a_package_that_is_too_old(refused, shell, monkeypatch):
    shell.write("psutil-5.9.8.dist-info/METADATA", "Name: psutil\nVersion: 5.9.8")
    monkeypatch.syspath_prepend(shell.folder)
    assert "needs psutil 6.0 or later" in refused("compare app.py")


def test_the_extras_have_the_same_lowest_versions():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert set(project["optional-dependencies"]["plot"]) == {
        f"{name}>={version}" for name, version in packages.LOWEST_VERSIONS.items()
    }
    assert set(project["optional-dependencies"]["tools"]) < set(
        project["optional-dependencies"]["plot"]
    )


@pytest.mark.parametrize(
    ("command", "unused"),
    [("compare --loops aioev --runs 1", ["matplotlib"]), ("profile", ["matplotlib", "psutil"])],
)
def test_a_command_needs_no_more_than_its_packages(shell, command, unused):
    words = [*command.split(), "-c", "import asyncio; asyncio.run(asyncio.sleep(0))"]
    source = f"import sys, aioev.cli; sys.modules.update(dict.fromkeys({unused}))"
    result = shell.python("-c", f"{source}; sys.exit(aioev.cli.main({words}))")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("command", ["compare", "profile"])
def test_without_the_extension(refused, monkeypatch, command):
    monkeypatch.setattr("aioev.cli.why_not_native", "this is PyPy")
    assert "needs aioev's C extension, but this is PyPy" in refused(f"{command} app.py")


@pytest.mark.parametrize("command", ["run", "compare"])
def test_a_command_of_another_python(refused, shell, monkeypatch, command):
    shell.write("bin/server", "#!/other/bin/python3.12\nopen('ran', 'w')").chmod(0o755)
    monkeypatch.setenv("PATH", str(shell.folder / "bin"))
    assert "belongs to /other/bin/python3.12" in refused(f"{command} server")


def test_a_refusal_leaves_outputs_as_they_were(refused, shell):
    shell.write("old.json", "earlier")
    refused("compare --json old.json --plot new.png --loops fast app.py")
    assert shell.read("old.json") == "earlier\n" and not (shell.folder / "new.png").exists()


@pytest.mark.parametrize("command", ["", "run", "compare", "profile"])
def test_help_has_examples(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    assert f"examples:\n  aioev {command}" in capsys.readouterr().out
