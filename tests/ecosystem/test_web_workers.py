"""Web servers, started as the manual says. Most would pick uvloop, which is installed."""

import contextlib
import http.client
import json
import os
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import uvloop  # noqa: F401
from ecosystem.processes import PATIENCE, running, wait_for_port, wait_until

import aioev
from benchmarks.databases import free_port

CLIENTS = 6
WORKERS = 2


def keep_asking(port, stop, replies, unanswered):
    while not stop.is_set():
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, PATIENCE)) as client:
            client.connect()
            try:
                client.request("GET", "/")
                response = client.getresponse()
            except ConnectionError as error:
                unanswered.append(error)
                continue
            assert response.status == 200
            replies.append(json.load(response))


@pytest.mark.time_limit(120)
@pytest.mark.parametrize(
    ("start", "address"),
    [
        ("uvicorn app:", "--no-access-log --host 127.0.0.1 --port {}"),
        ("gunicorn app:app --worker-class aioev", "--no-control-socket --bind 127.0.0.1:{}"),
        ("gunicorn aiohttp_app:", "--no-control-socket --bind 127.0.0.1:{}"),
    ],
    ids=["uvicorn", "gunicorn-uvicorn", "gunicorn-aiohttp"],
)
def test_reload_under_load_finishes_every_started_reply(documented, capfd, start, address):
    port = free_port()
    stop, replies, unanswered = threading.Event(), [], []

    def workers_seen():
        for client in clients:
            if client.done():
                client.result()
        return {reply["pid"] for reply in replies.copy()}

    command = [*documented(start), *address.format(port).split()]
    with running(command) as server, ThreadPoolExecutor(CLIENTS) as pool:
        wait_for_port(port)
        clients = [
            pool.submit(keep_asking, port, stop, replies, unanswered) for _ in range(CLIENTS)
        ]
        try:
            wait_until(lambda: len(workers_seen()) == WORKERS)
            server.send_signal(signal.SIGHUP)
            wait_until(lambda: len(workers_seen()) == 2 * WORKERS)
        finally:
            stop.set()

    assert len(workers_seen()) == 2 * WORKERS
    assert {reply["loop"] for reply in replies} == {"aioev"}
    # On any loop, a stopping worker closes the connections on which it has yet to read a request.
    assert len(unanswered) <= CLIENTS * WORKERS
    assert server.returncode == 0
    assert "Traceback" not in capfd.readouterr().err


GUNICORN = "--no-control-socket --bind 127.0.0.1:{}"
HOST_AND_PORT = "--host 127.0.0.1 --port {}"


def loop_that_serves(command, address, **options):
    port = free_port()
    with running([*command, *address.format(port).split()], **options):
        wait_for_port(port)
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, PATIENCE)) as client:
            client.request("GET", "/")
            answer = json.load(client.getresponse())["loop"]
            if "sanic" in command:
                # Its manager can hang if it is told to stop before it has counted its workers.
                time.sleep(1)
            return answer


@pytest.mark.time_limit(120)
@pytest.mark.parametrize(
    ("start", "address"),
    [
        pytest.param("uvicorn mysite", HOST_AND_PORT, id="django"),
        pytest.param("gunicorn app:app --config", GUNICORN, id="gunicorn-asgi"),
        pytest.param("SANIC_USE_UVLOOP", HOST_AND_PORT, id="sanic"),
        pytest.param("python granian_aioev.py", HOST_AND_PORT, id="granian"),
        pytest.param("aioev run hypercorn", "--bind 127.0.0.1:{}", id="hypercorn"),
        pytest.param("aioev run daphne", "--bind 127.0.0.1 --port {}", id="daphne"),
    ],
)
def test_recipe_serves_on_aioev(documented, capfd, start, address):
    assert loop_that_serves(documented(start), address) == "aioev"
    assert "Traceback" not in "".join(capfd.readouterr())


@pytest.mark.time_limit(120)
def test_a_subclass_of_the_worker_keeps_aioev(documented):
    assert (
        loop_that_serves(documented("gunicorn app:app --worker-class worker"), GUNICORN) == "aioev"
    )


@pytest.mark.time_limit(120)
@pytest.mark.parametrize(
    "start", ["gunicorn app:app --worker-class aioev", "gunicorn aiohttp_app:"]
)
def test_workers_serve_where_there_is_no_extension(documented, project, capfd, start):
    without = project / "without_extension"
    shutil.copytree(
        Path(aioev.__file__).parent, without / "aioev", ignore=shutil.ignore_patterns("*.so")
    )
    command = [*documented(start), "--workers", "1"]
    loop_that_serves(command, GUNICORN, env=os.environ | {"PYTHONPATH": str(without)})
    assert "aioev is using stock asyncio" in capfd.readouterr().err
