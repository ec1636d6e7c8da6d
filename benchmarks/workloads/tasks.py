"""Tasks and futures, on their ordinary paths and off them."""

import asyncio
import contextvars
from collections.abc import AsyncIterator

from benchmarks.job import Job, concurrently, timed
from benchmarks.peer import HOST


async def one() -> int:
    return 1


@concurrently
async def switch(steps: int) -> int:
    done = 0
    for _ in range(steps):
        done += await asyncio.sleep(0, 1)
    return done


@concurrently
async def spawn(steps: int) -> int:
    create_task = asyncio.get_running_loop().create_task
    done = 0
    for _ in range(steps):
        done += await create_task(one())
    return done


async def beside_a_server(job: Job, work: str) -> None:
    """A watched socket obliges the loop to look for input between turns."""
    server = await asyncio.get_running_loop().create_server(asyncio.Protocol, HOST, 0)
    await {"switch": switch, "spawn": spawn}[work](job)
    server.close()


@concurrently
async def future(steps: int) -> int:
    loop = asyncio.get_running_loop()
    done = 0
    for _ in range(steps):
        result: asyncio.Future[int] = loop.create_future()
        loop.call_soon(result.set_result, 1)
        done += await result
    return done


@timed
async def sleep(width: int, steps: int) -> int:
    async def sleeper(delay: float) -> int:
        done = 0
        for _ in range(steps):
            done += await asyncio.sleep(delay, 1)
        return done

    # Delays of 1 to 5 ms, out of order, so that the timers have to be sorted.
    tasks = [asyncio.create_task(sleeper(0.001 + i * 37 % 400 / 100_000)) for i in range(width)]
    return sum([await task for task in tasks])


@concurrently
async def stock_task(steps: int) -> int:
    loop = asyncio.get_running_loop()
    done = 0
    for _ in range(steps):
        done += await asyncio.Task(asyncio.sleep(0, 1), loop=loop)
    return done


async def eager_task(job: Job) -> None:
    async def spawner(steps: int) -> int:
        done = 0
        for step in range(steps):
            # Every other task finishes without suspending.
            done += await asyncio.create_task(one() if step % 2 else asyncio.sleep(0, 1))
        return done

    asyncio.get_running_loop().set_task_factory(vars(asyncio)["eager_task_factory"])
    await concurrently(spawner)(job)


@concurrently
async def cancellation(steps: int) -> int:
    done = 0
    for _ in range(steps):
        task = asyncio.create_task(asyncio.sleep(60))
        await asyncio.sleep(0)
        task.cancel()
        try:
            await task
        except asyncio.CancelledError:
            done += 1
    return done


@concurrently
async def exception(steps: int) -> int:
    async def fail() -> None:
        raise LookupError

    done = 0
    for _ in range(steps):
        try:
            await asyncio.create_task(fail())
        except LookupError:
            done += 1
    return done


REQUEST = contextvars.ContextVar[int]("request")


@concurrently
async def context_variable(steps: int) -> int:
    async def child() -> int:
        inherited = REQUEST.get()
        REQUEST.set(-1)
        await asyncio.sleep(0)
        return inherited

    done = 0
    for step in range(steps):
        REQUEST.set(step)
        done += await asyncio.create_task(child()) == REQUEST.get() == step
    return done


@concurrently
async def async_generator(steps: int) -> int:
    async def produce() -> AsyncIterator[int]:
        yield await asyncio.sleep(0, 0)
        yield await asyncio.sleep(0, 1)

    done = 0
    for _ in range(steps):
        async for item in produce():
            done += item
    return done


@timed
async def hold(width: int, steps: int) -> int:
    """Has `width` tasks waiting at once, then lets them finish."""

    async def wait(gate: asyncio.Future[int]) -> int:
        return await gate

    loop = asyncio.get_running_loop()
    done = 0
    for _ in range(steps):
        gates = [loop.create_future() for _ in range(width)]
        tasks = [loop.create_task(wait(gate)) for gate in gates]
        await asyncio.sleep(0)
        for gate in gates:
            gate.set_result(1)
        for task in tasks:
            done += await task
    return done
