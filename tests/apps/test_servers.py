"""Unchanged aiohttp and uvicorn apps, each in a process of its own."""

import http.client
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from support.protocols import assert_same, noise

HERE = Path(__file__).parent


def aiohttp_arguments(loop_spec, fd, certificate):
    return [HERE / "aiohttp_app.py", loop_spec.partition(":")[0], str(fd), *certificate]


def uvicorn_arguments(loop_spec, fd, certificate):
    options = ["--loop", loop_spec, "--fd", str(fd), "--lifespan", "off", "--log-level", "warning"]
    return [
        "-m",
        "uvicorn",
        "asgi_app:app",
        f"--app-dir={HERE}",
        *options,
        *(f"--ssl-certfile={c}" for c in certificate),
    ]


def visit(port, context, number):
    if context:
        connection = http.client.HTTPSConnection("127.0.0.1", port, context=context)
    else:
        connection = http.client.HTTPConnection("127.0.0.1", port)
    with closing(connection):
        for count in range(3):
            connection.request("GET", f"/hello?name={number}.{count}")
            response = connection.getresponse()
            assert (response.status, response.read()) == (200, b"hello %d.%d" % (number, count))
        connection.request("POST", "/mirror", body := noise(500_000 + number))
        assert_same(connection.getresponse().read(), body)


@pytest.mark.time_limit(60)
@pytest.mark.usefixtures("new_loop")
@pytest.mark.parametrize("secure", [False, True], ids=["http", "https"])
@pytest.mark.parametrize(
    "arguments", [aiohttp_arguments, uvicorn_arguments], ids=["aiohttp", "uvicorn"]
)
def test_server_answers_and_stops_on_ctrl_c(loop_spec, arguments, secure, tls):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fd, port = listener.fileno(), listener.getsockname()[1]
        server = subprocess.Popen(
            [sys.executable, "-Wignore", *arguments(loop_spec, fd, [tls.leaf_file] * secure)],
            env=os.environ | {"LOOP_PACKAGE": loop_spec.partition(":")[0]},
            pass_fds=[fd],
            stderr=subprocess.PIPE,
            text=True,
        )
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: visit(port, tls.client if secure else None, n), range(4)))
    finally:
        server.send_signal(signal.SIGINT)
        print(complaints := server.communicate()[1], file=sys.stderr)
    assert (server.returncode, complaints) == (0, "")


@pytest.mark.aioev_only
@pytest.mark.time_limit(60)
def test_uvicorn_on_the_batching_loop(tls):
    test_server_answers_and_stops_on_ctrl_c("aioev:new_batching_loop", uvicorn_arguments, True, tls)
