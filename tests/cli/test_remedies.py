"""The advice when another loop runs depends on the server that chose it."""

import sys

import pytest

from aioev.cli.remedies import remedy

UVLOOP = type("Loop", (), {"__module__": "uvloop"})
AIOEV = "aioev:new_event_loop"


def remedy_under(modules, found=UVLOOP, wanted=AIOEV, **options):
    if not modules:
        return remedy(found, wanted, **options)
    names = {
        "__name__": modules[0],
        "inner": lambda: remedy_under(modules[1:], found, wanted, **options),
    }
    return eval("inner()", names)


@pytest.mark.parametrize(
    ("stack", "advice"),
    [
        ("sanic.server.runners", "SANIC_USE_UVLOOP=false"),
        ("granian.server.mp", "--loop asyncio"),
        ("hypercorn.asyncio.run", "--worker-class asyncio"),
        ("gunicorn.arbiter gunicorn.workers.gasgi", "--asgi-loop asyncio"),
        ("gunicorn.arbiter aiohttp.worker", "-k aiohttp.GunicornWebWorker"),
        ("gunicorn.arbiter uvicorn_worker._workers", "-k aioev.gunicorn.UvicornWorker"),
        ("gunicorn.arbiter uvicorn.workers", "-k aioev.gunicorn.UvicornWorker"),
        ("__main__ uvicorn.main", 'loop="none"'),
        ("sanic_fan", "remove its own choice"),
    ],
)
def test_each_server_has_its_own(stack, advice):
    text = remedy_under(stack.split())
    assert advice in text and "--as-uvloop" in text


def test_litestar(monkeypatch):
    monkeypatch.setitem(sys.modules, "litestar", None)
    assert "`uvicorn app:app --loop {loop}`" in remedy_under(["litestar.cli", "uvicorn.main"])


@pytest.mark.parametrize("options", [{"wanted": "asyncio:SelectorEventLoop"}, {"comparing": True}])
def test_aioevs_worker_is_no_advice_for_another_loop(options):
    text = remedy_under(["gunicorn.arbiter", "uvicorn.workers"], **options)
    assert "--as-uvloop" in text and "aioev.gunicorn" not in text


def test_the_stand_in_is_offered_only_where_it_helps():
    assert "--as-uvloop" not in remedy_under([], found=object)
    assert "--as-uvloop" not in remedy_under([], wanted="mine:make")
