import asyncio
import sys

import pytest
from support.waiting import turns


async def forever():
    await asyncio.get_running_loop().create_future()


async def cancellation_args(task):
    with pytest.raises(asyncio.CancelledError) as caught:
        await task
    assert task.cancelled()
    return caught.value.args


async def test_before_the_first_step(new_task):
    ran = []

    async def work():
        ran.append(True)

    task = new_task(work())
    assert task.cancel("early") is True
    assert not task.cancelled()
    assert await cancellation_args(task) == ("early",)
    assert (ran, task.cancel()) == ([], False)


@pytest.mark.parametrize("delay", [0, 1000])
async def test_in_a_sleep(new_task, delay):
    task = new_task(asyncio.sleep(delay))
    await asyncio.sleep(0)
    task.cancel(msg="wake up")
    assert await cancellation_args(task) == ("wake up",)


async def test_sleep_cancelled_in_the_turn_that_it_is_due(new_task):
    loop = asyncio.get_running_loop()
    task = new_task(asyncio.sleep(1e-9))
    loop.call_at(0, task.cancel)
    assert await cancellation_args(task) == ()


async def test_cancellation_travels_down_to_the_innermost_task(new_task):
    async def wait_on(task):
        await task

    inner = new_task(forever())
    outer = new_task(wait_on(asyncio.create_task(wait_on(inner))))
    await turns()
    outer.cancel("all the way")
    assert await cancellation_args(outer) == ("all the way",)
    assert (inner.cancelled(), inner.cancelling()) == (True, 1)


async def test_task_may_refuse(new_task):
    async def stubborn():
        with pytest.raises(asyncio.CancelledError):
            await forever()
        await asyncio.sleep(0)
        return "refused"

    task = new_task(stubborn())
    await asyncio.sleep(0)
    task.cancel()
    task.cancel()
    assert await task == "refused"
    assert (task.cancelled(), task.cancelling()) == (False, 2)
    assert [task.uncancel() for _ in range(3)] == [1, 0, 0]


@pytest.mark.parametrize("then", ["waits", "returns"])
async def test_task_cancels_itself(new_task, then):
    async def work():
        asyncio.current_task().cancel("by myself")
        if then == "waits":
            await forever()
        return "too late"

    assert await cancellation_args(new_task(work())) == ("by myself",)


async def test_uncancel_withdraws_an_undelivered_request_from_3_13_on(new_task):
    task = new_task(turns())
    task.cancel()
    assert task.uncancel() == 0
    await asyncio.wait([task])
    assert task.cancelled() == (sys.version_info < (3, 13))


async def test_first_waiter_gets_the_very_exception_that_ended_the_task(new_task):
    class Shutdown(asyncio.CancelledError):
        pass

    async def work():
        raise Shutdown("mine")

    with pytest.raises(Shutdown, match="mine"):
        await new_task(work())


async def test_shield(new_task):
    gate = asyncio.get_running_loop().create_future()

    async def guarded():
        await asyncio.shield(gate)

    task = new_task(guarded())
    await turns()
    task.cancel()
    assert await cancellation_args(task) == ()
    assert not gate.done()


async def test_timeout_is_told_apart_from_an_outside_cancellation(new_task):
    async def limited(seconds):
        async with asyncio.timeout(seconds):
            await forever()

    expired, cancelled = new_task(limited(0.001)), new_task(limited(1000))
    with pytest.raises(TimeoutError):
        await expired
    cancelled.cancel()
    assert await cancellation_args(cancelled) == ()
    assert (expired.cancelling(), cancelled.cancelling()) == (0, 1)


async def test_wait_for_cancels_what_it_waited_for(new_task):
    task = new_task(forever())
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(task, 0.001)
    assert task.cancelled()


async def test_cancelling_a_gather_cancels_its_children(new_task):
    children = [new_task(forever()) for _ in range(3)]

    async def parent():
        await asyncio.gather(*children)

    task = new_task(parent())
    await turns()
    task.cancel("stop")
    await cancellation_args(task)
    assert all(child.cancelled() for child in children)


async def test_failure_in_a_task_group_cancels_the_others(new_task):
    children = []

    async def broken():
        raise KeyError("child")

    async def parent():
        async with asyncio.TaskGroup() as group:
            children.extend([group.create_task(forever()), group.create_task(broken())])
            await forever()

    task = new_task(parent())
    with pytest.raises(ExceptionGroup) as caught:
        await task
    assert caught.value.exceptions == (children[1].exception(),)
    assert (children[0].cancelled(), task.cancelling()) == (True, 0)
