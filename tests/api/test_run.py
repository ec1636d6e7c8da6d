"""aioev.run() treats the thread's current loop as asyncio.run() does."""

import asyncio

import pytest

import aioev

pytestmark = pytest.mark.parametrize("run", [asyncio.run, aioev.run], ids=["asyncio", "aioev"])


def test_loop_is_current_before_it_runs_and_not_afterwards(run, monkeypatch):
    async def main():
        return asyncio.get_running_loop(), list(made_current)

    made_current = []
    for module in (asyncio, asyncio.events):
        monkeypatch.setattr(module, "set_event_loop", made_current.append)
    loop, while_running = run(main())
    assert (while_running, made_current) == ([loop], [loop, None])


def test_closed_loop_is_not_left_current_after_a_failure(run):
    async def main():
        raise KeyError

    with pytest.raises(KeyError):
        run(main())
    with pytest.raises(RuntimeError, match="no current event loop"):
        asyncio.get_event_loop()
