"""`aioev compare` on servers."""

import ast
import json
import re
import shlex
import sys

import pytest

from aioev.cli.compare import wrk
from aioev.cli.compare.request import Request
from aioev.cli.errors import RunError

APP = """
    import asyncio, time

    async def app(scope, receive, send):
        await asyncio.sleep(0.05)
        started = time.process_time()
        while time.process_time() < started + 0.002:
            pass
        status = 200 if scope["path"] == "/" else 404
        if scope["method"] != "GET":
            parts = [await receive()]
            while parts[-1].get("more_body"):
                parts.append(await receive())
            if parts[-1]["type"] == "http.request":
                body = b"".join(part["body"] for part in parts)
                with open("requests", "a") as log:
                    print((scope["method"], dict(scope["headers"]), body), file=log)
        await send({"type": "http.response.start", "status": status, "headers": []})
        await send({"type": "http.response.body"})
"""
SERVER = """
    import asyncio, os, sys

    async def handle(reader, writer):
        if await reader.read() == b"die":
            print("last words", file=sys.stderr, flush=True)
            os._exit(5)
        writer.close()

    async def main():
        await (await asyncio.start_server(handle, "127.0.0.1", sys.argv[1])).serve_forever()

    asyncio.run(main())
"""
CLIENT = """
    import socket, sys

    with socket.create_connection(("127.0.0.1", sys.argv[1])) as sock:
        sock.sendall(sys.argv[2].encode())
        sock.shutdown(socket.SHUT_WR)
        sock.recv(1)
"""


def compare_uvicorn(compare, shell, port, path, *uvicorn_options, request=()):
    shell.write("app.py", APP)
    url = f"http://127.0.0.1:{port}{path}"
    options = f"--loops aioev --runs 1 --duration 1 --connections 2 --json out.json --url {url}"
    uvicorn = f"uvicorn app:app --port {port} --lifespan off"
    return compare(*options.split(), *request, *uvicorn.split(), *uvicorn_options)


def compare_with_load(compare, shell, port, load, *program):
    shell.write("server.py", SERVER)
    shell.write("client.py", CLIENT)
    load = load.format(client=f"{shlex.quote(sys.executable)} client.py {port}")
    options = ["--loops", "aioev", "--runs", 1, "--port", port, "--load", load]
    return compare(*options, *(program or ["server.py", port]))


def test_workers_get_the_request_as_typed_and_their_cpu_time_counts(compare, shell, port):
    text = """-]] "); os.exit(7) -- ' \\n %s $HOME {loop} é"""
    request = ["--method", "put", "--header", f"X-Secret: {text}", "--body", text + "\r\n"]
    result = compare_uvicorn(
        compare, shell, port, "/", "--loop", "{loop}", "--workers", 2, request=request
    )
    assert result.returncode == 0, result.stderr
    method, headers, body = ast.literal_eval(shell.read("requests").splitlines()[0])
    assert (method, headers[b"x-secret"].decode(), body.decode()) == ("PUT", text, text + "\r\n")
    assert "os.exit" not in result.stdout + shell.read("out.json")
    for label in ("Requests/s", "p50 latency", "p99 latency", "CPU per request", "Errors"):
        assert label in result.stdout
    (run,) = json.loads(shell.read("out.json"))["runs"]
    assert run["errors"] == 0 and run["cpu_seconds_per_request"] >= 0.002
    assert 0.002 <= run["p50_seconds"] <= run["p99_seconds"]


def test_error_pages_are_not_throughput(compare, shell, port):
    result = compare_uvicorn(compare, shell, port, "/missing", "--loop", "{loop}")
    assert (result.returncode, result.stdout) == (1, "") and "no request succeeded" in result.stderr
    assert re.search(r"[1-9]\d* replies had a status of 400 or more", result.stderr)


def test_uvicorn_on_a_loop_of_its_own_choice(compare, shell, port):
    result = compare_uvicorn(compare, shell, port, "/")
    assert "add --loop {loop}" in result.stderr and (result.returncode, result.stdout) == (1, "")


@pytest.mark.parametrize(
    ("load", "label"),
    [
        ("{client} hello", "Server CPU"),
        ("""{client} hi && echo '{{"requests": 1}}'""", "per request"),
    ],
)
def test_a_load_command(compare, shell, port, load, label):
    result = compare_with_load(compare, shell, port, load)
    assert result.returncode == 0 and label in result.stdout


@pytest.mark.parametrize(
    ("load", "program", "cause"),
    [
        ("echo last words >&2; exit 4", [], "the load exited with status 4"),
        ("{client} die", [], "exited with status 5"),
        ("true", ["-c", "raise SystemExit('last words')"], "status 1 before it listened"),
    ],
)
def test_a_failure_gives_no_figures(compare, shell, port, load, program, cause):
    result = compare_with_load(compare, shell, port, load, *program)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr and "last words" in result.stderr


def test_a_server_that_daemonises(compare, shell, port):
    source = "import os, signal; os.fork() or signal.pause()"
    result = compare_with_load(compare, shell, port, "true", "-c", source)
    assert result.returncode == 1 and "daemonised" in result.stderr


@pytest.fixture
def stub_wrk(shell, monkeypatch):
    """It keeps its arguments, and reports that nothing was answered."""
    source = f"""
    #!/bin/sh
    echo "$@" > {shlex.quote(str(shell.folder))}/arguments
    echo '{{"requests": 0, "errors": 0}}'
    """
    shell.write("bin/wrk", source).chmod(0o755)
    monkeypatch.setenv("PATH", str(shell.folder / "bin"))


def test_a_long_load_does_not_make_wrk_allocate_gigabytes(shell, stub_wrk):
    """wrk keeps eight bytes for each microsecond of its timeout."""
    with pytest.raises(RunError, match="none was answered"):
        wrk.load("http://127.0.0.1:1/", seconds=3600)
    assert "-d3600s --timeout 30s" in shell.read("arguments")


def test_an_endpoint_may_be_slower_than_the_warm_up(shell, stub_wrk):
    wrk.warm_up(Request("http://127.0.0.1:1/"), connections=1)
    assert "-d1s" in shell.read("arguments")
