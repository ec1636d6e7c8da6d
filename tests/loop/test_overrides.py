"""A fast path must step aside when someone replaces the method that it stands in for."""

import asyncio
import signal
import sys
import time
from contextlib import closing
from unittest import mock

import pytest
from support.errors import fail
from support.waiting import run_one_turn, turns


@pytest.fixture(params=["subclass", "instance", "class"])
def spy_on(request, new_loop):
    """Make a loop with one method overridden; return it and the list of that method's calls."""

    def make(name):
        with closing(new_loop()) as sample:
            loop_class = type(sample)
        original, calls = getattr(loop_class, name), []

        def spy(self, *args, **kwargs):
            calls.append(args)
            return original(self, *args, **kwargs)

        if request.param == "subclass":
            loop_class = type("Spied", (loop_class,), {name: spy})
        loop = loop_class()
        loop.run_until_complete(asyncio.sleep(0.001))  # so that anything cached is stale now
        if request.param == "instance":
            setattr(loop, name, spy.__get__(loop))
        elif request.param == "class":
            setattr(loop_class, name, spy)
        calls.clear()
        return closing(loop), calls

    return make


def test_call_soon_sees_every_task_step_and_future_callback(spy_on):
    async def three_steps(future):
        await asyncio.sleep(0)
        await future

    scope, calls = spy_on("call_soon")
    with scope as loop:
        future = loop.create_future()
        future.add_done_callback(id)
        task = loop.create_task(three_steps(future))
        run_one_turn(loop)
        run_one_turn(loop)
        future.set_result(None)
        run_one_turn(loop)
    assert task.done()
    assert [call[1:] for call in calls] == [(), (), (future,), (future,)]
    assert all(callable(call[0]) for call in calls)


@pytest.mark.parametrize("name", ["call_later", "call_at", "create_future", "create_task"])
def test_sleeping_task_goes_through(spy_on, name):
    scope, calls = spy_on(name)
    with scope as loop:
        loop.run_until_complete(asyncio.sleep(0.001))
    assert len(calls) == 1


def test_call_exception_handler_sees_failing_callbacks(spy_on):
    scope, calls = spy_on("call_exception_handler")
    error = KeyError()
    with scope as loop:
        loop.call_soon(fail, error)
        run_one_turn(loop)
    assert [context["exception"] for (context,) in calls] == [error]


async def test_replaced_clock_decides_which_timers_are_due():
    loop, fired = asyncio.get_running_loop(), []
    with mock.patch.object(loop, "time", return_value=50.0) as clock:
        assert loop.call_later(3600, fired.append, "an hour on").when() == 3650.0
        await turns()
        assert fired == []
        clock.return_value = 3651.0
        await turns()
        assert fired == ["an hour on"]


@pytest.mark.parametrize(
    ("name", "args"),
    [("time", ()), ("create_future", ()), ("call_later", (1, int)), ("remove_reader", (9,))],
)
async def test_mock_on_asyncios_class_is_not_given_the_loop(name, args):
    with mock.patch.object(asyncio.SelectorEventLoop, name) as method:
        assert getattr(asyncio.get_running_loop(), name)(*args) is method.return_value
    method.assert_called_once_with(*args)


async def test_mock_of_start_tls_is_not_given_the_loop():
    with mock.patch.object(asyncio.BaseEventLoop, "start_tls") as method:
        await asyncio.get_running_loop().start_tls("transport", "protocol", "context")
    assert method.call_args.args == ("transport", "protocol", "context")


async def test_removing_a_mock_brings_the_real_method_back():
    loop = asyncio.get_running_loop()
    first, second, seen = loop.create_future(), loop.create_future(), []
    first.add_done_callback(seen.append)
    second.add_done_callback(seen.append)
    with mock.patch.object(loop, "call_soon") as call_soon:
        first.set_result(None)
    second.set_result(None)
    await turns()
    call_soon.assert_called_once_with(seen.append, first, context=mock.ANY)
    assert seen == [second]


async def test_replaced_getaddrinfo_resolves_the_names_of_connections():
    loop = asyncio.get_running_loop()
    async with await loop.create_server(asyncio.Protocol, "127.0.0.1", 0) as server:
        listener = server.sockets[0]
        answer = [(listener.family, listener.type, 6, "", listener.getsockname())]
        with mock.patch.object(loop, "getaddrinfo", mock.AsyncMock(return_value=answer)):
            transport, _ = await loop.create_connection(asyncio.Protocol, "localhost", 0)
        assert transport.get_extra_info("peername") == listener.getsockname()
        transport.close()


async def test_loop_takes_attributes():
    loop = asyncio.get_running_loop()
    loop.owner = "a framework"
    assert vars(loop)["owner"] == "a framework"


@pytest.mark.aioev_only
@pytest.mark.skipif(sys.version_info[:2] != (3, 13), reason="only 3.13 gains from it")
async def test_the_loop_needs_no_dict_for_itself():
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGUSR1, print)
    await asyncio.to_thread(int)
    await loop.getaddrinfo("localhost", 80)
    assert vars(loop) == {}


async def test_asyncios_own_attributes_can_be_patched():
    loop = asyncio.get_running_loop()
    with mock.patch.object(loop, "slow_callback_duration", 5):
        assert loop.slow_callback_duration == 5
    assert loop.slow_callback_duration == 0.1


def test_subclass_overrides_are_honoured(new_loop):
    sample = new_loop()
    sample.close()
    made = []

    class Counting(type(sample)):
        def create_task(self, coro, **kwargs):
            made.append(coro.__name__)
            return super().create_task(coro, **kwargs)

    async def inner():
        return asyncio.get_running_loop()

    async def outer():
        return await asyncio.create_task(inner())

    loop = Counting()
    assert loop.run_until_complete(outer()) is loop
    loop.close()
    assert made == ["outer", "inner"]


async def test_clock_may_be_replaced_by_another_builtin():
    time.monotonic = time.time
    assert abs(asyncio.get_running_loop().time() - time.time()) < 1
