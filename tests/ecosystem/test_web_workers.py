"""Servers with several worker processes, started as the manual says and reloaded under load."""

import contextlib
import http.client
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from ecosystem.processes import PATIENCE, free_port, running, wait_for_port, wait_until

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
        ("gunicorn app:asgi_app", "--no-control-socket --bind 127.0.0.1:{}"),
        ("gunicorn app:aiohttp_app", "--no-control-socket --bind 127.0.0.1:{}"),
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
