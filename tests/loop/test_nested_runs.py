"""nest_asyncio and nest-asyncio2 let a callback or a task run the loop again."""

import asyncio
import contextvars
import importlib
import sys
import warnings

import pytest
from support.sockets import unix_pair
from support.waiting import turns, until


@pytest.fixture(params=["nest_asyncio", "nest_asyncio2"])
def patcher(request):
    return importlib.import_module(request.param)


def apply(patcher):
    warnings.simplefilter("ignore", DeprecationWarning)  # It uses policies.
    patcher.apply()


@pytest.fixture(params=["at import", "to the stopped loop", "in the loop"])
def run(request, new_loop, patcher):
    """Runs a coroutine function in a task of its own, with the patch applied at that moment."""

    async def main(function):
        if request.param == "in the loop":
            apply(patcher)
        return await asyncio.ensure_future(function())

    def run(function):
        if request.param == "at import":
            asyncio.set_event_loop(asyncio.SelectorEventLoop())
            apply(patcher)
        asyncio.set_event_loop(loop := new_loop())
        if request.param == "to the stopped loop":
            apply(patcher)
        return loop.run_until_complete(main(function))

    return run


def test_nested_runs_keep_the_order_of_events(run):
    order = []

    async def count(name, steps):
        for step in range(steps):
            order.append(f"{name}{step}")
            await asyncio.sleep(0)

    async def inner():
        await count("i", 1)
        asyncio.get_running_loop().run_until_complete(count("j", 2))
        await asyncio.sleep(0.001)
        return "inner"

    async def main():
        bystander, me = asyncio.ensure_future(count("b", 4)), asyncio.current_task()
        asyncio.get_running_loop().call_later(0, order.append, "timer")
        order.append(asyncio.run(inner()))
        assert asyncio.current_task() is me and asyncio.get_running_loop().is_running()
        await bystander

    run(main)
    assert order == ["b0", "i0", "timer", "b1", "b2", "j0", "b3", "j1", "inner"]


def test_failure_of_a_nested_run_reaches_its_caller_alone(run):
    async def inner():
        await asyncio.sleep(0)
        raise KeyError

    async def main():
        with pytest.raises(KeyError):
            asyncio.run(inner())
        return await asyncio.to_thread(str, "usable")

    assert run(main) == "usable"


def test_protocol_may_run_the_loop_while_another_connection_reads(run):
    (near, far), (other, other_peer), received = unix_pair(), unix_pair(), []

    async def main():
        loop = asyncio.get_running_loop()
        reader, writer = await asyncio.open_connection(sock=other)

        class Nesting(asyncio.Protocol):
            def data_received(self, data):
                loop.call_soon(other_peer.send, b"second")
                received.extend([loop.run_until_complete(reader.read(99)), data])

        transport, _ = await loop.create_connection(Nesting, sock=near)
        far.send(b"first")
        await until(lambda: received)
        transport.close()
        writer.close()

    run(main)
    assert received == [b"second", b"first"]


def test_work_in_the_context_of_the_nesting_task_waits_for_its_return(new_loop):
    """As in a notebook, whose cells share one context. Only nest-asyncio2 provides for it."""
    (near, far), order, loop = unix_pair(), [], new_loop()
    shared = contextvars.copy_context()

    class Nesting(asyncio.Protocol):
        def data_received(self, data):
            if data == b"1":
                far.send(b"2")
                loop.run_until_complete(turns())
            order.append(data)

    async def main():
        loop.call_soon(order.append, "put off", context=shared)
        loop.run_until_complete(turns())
        order.append("returned")
        await loop.create_connection(Nesting, sock=near)
        far.send(b"1")
        await until(lambda: len(order) == 4)

    asyncio.set_event_loop(loop)
    apply(importlib.import_module("nest_asyncio2"))
    loop.run_until_complete(loop.create_task(main(), context=shared))
    assert order == ["returned", "put off", b"1", b"2"]


@pytest.mark.aioev_only
def test_nested_turns_run_in_c(run, patcher):
    def callers():
        frame = sys._getframe()
        while frame := frame.f_back:
            yield frame.f_globals["__name__"], frame.f_code.co_name

    async def inner():
        return list(callers())

    async def main():
        return asyncio.run(inner())

    stack = run(main)
    assert (patcher.__name__, "run_until_complete") in stack
    assert "_run_once" not in [name for _, name in stack]


async def test_without_a_patch_nesting_is_an_error():
    future = asyncio.get_running_loop().create_future()
    with pytest.raises(RuntimeError, match="already running"):
        asyncio.get_running_loop().run_until_complete(future)
