"""asyncio's helpers. They are looked up on the module at each use, as `accelerate()` needs."""

import asyncio
import functools

from benchmarks.job import concurrently, in_tasks, timed
from benchmarks.workloads.tasks import one

BRANCHES = 6
Tree = tuple["Tree", ...]


@functools.cache
def tree_of(nodes: int) -> Tree:
    share, extra = divmod(nodes - 1, BRANCHES)
    sizes = [share + (branch < extra) for branch in range(BRANCHES)]
    return tuple(tree_of(size) for size in sizes if size)


async def count_with_gather(tree: Tree) -> int:
    if not tree:
        return 1
    return 1 + sum(await asyncio.gather(*[count_with_gather(branch) for branch in tree]))


async def count_with_task_group(tree: Tree) -> int:
    if not tree:
        return 1
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(count_with_task_group(branch)) for branch in tree]
    return 1 + sum([task.result() for task in tasks])


@timed
async def gather(width: int, steps: int) -> int:
    return sum([await count_with_gather(tree_of(width)) for _ in range(steps)])


@timed
async def task_group(width: int, steps: int) -> int:
    return sum([await count_with_task_group(tree_of(width)) for _ in range(steps)])


@timed
async def wait(width: int, steps: int) -> int:
    done = 0
    for _ in range(steps):
        finished, _ = await asyncio.wait([asyncio.create_task(one()) for _ in range(width)])
        done += sum([task.result() for task in finished])
    return done


@timed
async def as_completed(width: int, steps: int) -> int:
    done = 0
    for _ in range(steps):
        for result in asyncio.as_completed([one() for _ in range(width)]):
            done += await result
    return done


@concurrently
async def shield(steps: int) -> int:
    done = 0
    for _ in range(steps):
        done += await asyncio.shield(one())
    return done


@concurrently
async def wait_for(steps: int) -> int:
    done = 0
    for _ in range(steps):
        done += await asyncio.wait_for(asyncio.sleep(0, 1), 60)
    return done


@concurrently
async def timeout(steps: int) -> int:
    done = 0
    for _ in range(steps):
        async with asyncio.timeout(60):
            done += await asyncio.sleep(0, 1)
    return done


@timed
async def queue(width: int, steps: int) -> int:
    """`width` producers and as many consumers share a queue with room for `width` items."""
    items = asyncio.Queue[int](width)

    async def produce(steps: int) -> int:
        for _ in range(steps):
            await items.put(1)
        return steps

    async def consume(steps: int) -> int:
        done = 0
        for _ in range(steps):
            done += await items.get()
        return done

    producers = asyncio.create_task(in_tasks(produce, width, steps))
    return min(await in_tasks(consume, width, steps), await producers)


async def contend(
    guard: asyncio.Lock | asyncio.Semaphore, room: int, width: int, steps: int
) -> int:
    inside = 0

    async def take_turns(steps: int) -> int:
        nonlocal inside
        done = 0
        for _ in range(steps):
            async with guard:
                inside += 1
                await asyncio.sleep(0)
                done += inside <= room
                inside -= 1
        return done

    return await in_tasks(take_turns, width, steps)


@timed
async def lock(width: int, steps: int) -> int:
    return await contend(asyncio.Lock(), 1, width, steps)


@timed
async def semaphore(width: int, steps: int) -> int:
    return await contend(asyncio.Semaphore(10), 10, width, steps)


@concurrently
async def event(steps: int) -> int:
    call_soon = asyncio.get_running_loop().call_soon
    flag = asyncio.Event()
    done = 0
    for _ in range(steps):
        call_soon(flag.set)
        await flag.wait()
        done += flag.is_set()
        flag.clear()
    return done
