"""Random programs, thick with helpers, must behave on aioev as asyncio's own code does.

Each step is logged with the helpers' private state, so a difference shows where it starts.
"""

import asyncio
import collections
import gc
import itertools
import os
import random
import sys
from contextlib import closing
from copy import copy

import pytest
from support.programs import NEVER, Interpreter
from support.waiting import run_one_turn

import aioev

PROGRAMS = int(os.environ.get("RANDOM_PROGRAMS", "400"))
TURNS = 25
FACTORIES = {"none": None, "custom": lambda loop, coro, **kw: Subtask(coro, loop=loop, **kw)}
if sys.version_info >= (3, 12):
    FACTORIES["eager"] = asyncio.eager_task_factory

THEMES = [
    ("put put get get put_nowait get_nowait task_done shut_down", "timeout"),
    ("release", "lock lock lock"),
    ("add_permit", "semaphore semaphore semaphore"),
    ("set clear wait wait sleep", "timeout expire wait_for"),
    ("fail adopt adopt cancel_group uncancel", "group group group expire"),
    ("fail cancel_gather", "gather gather gather_all gather_tasks"),
]
THEMES.append(tuple(map(" ".join, zip(*THEMES, strict=True))))


class Subtask(asyncio.Task):
    pass


def random_body(chance, theme, depth=2):
    simple = f"{theme[0]} pause pause cancel interrupt".split()
    nested = f"{theme[1]} catch".split()
    return [
        (chance.choice(nested), *(random_body(chance, theme, depth - 1) for _ in range(2)))
        if depth and chance.random() < 0.5
        else (chance.choice(simple), chance.randrange(12))
        for _ in range(chance.randint(0, 4))
    ]


def describe(value):
    match value:
        case BaseExceptionGroup():
            return "group", describe(value.exceptions)
        case BaseException():
            return type(value), describe(value.args), type(value.__cause__), type(value.__context__)
        case asyncio.Future():
            return value._state
        case list() | tuple() | collections.deque():
            return [describe(item) for item in value]
        case set():
            return len(value)
        case str():
            return value.partition("<")[0]
        case None | int():
            return value
        case asyncio.Event():
            return value.is_set()
    return getattr(value, "name", "something")


def state_of(helper):
    """Without vars(), which would change how the instance stores its attributes."""
    return [describe(getattr(helper, name, "missing")) for name in Machine.FIELDS[type(helper)]]


class Machine(Interpreter):
    describe = staticmethod(describe)
    FIELDS = {  # noqa: RUF012
        asyncio.Queue: ["_queue", "_getters", "_putters", "_unfinished_tasks", "_finished"],
        asyncio.Lock: ["_locked", "_waiters", "_loop"],
        asyncio.Semaphore: ["_value", "_waiters"],
        asyncio.Event: ["_value", "_waiters"],
        asyncio.Timeout: ["_state", "_timeout_handler", "_task", "_cancelling"],
        asyncio.TaskGroup: list(vars(asyncio.TaskGroup())),
    }

    def __init__(self, loop, with_dicts):
        super().__init__(loop, queue_size=2)
        self.groups, self.gathers = [], []
        self.helpers = [self.queue, self.event, self.mutex, self.permits]
        self.numbers = itertools.count()
        for helper in self.helpers if with_dicts else []:
            vars(helper)["label"] = "harmless"

    def run(self, program):
        for body in program:
            self.loop.create_task(self.actor([("catch", [step], []) for step in body]))
        for turn in itertools.count():
            run_one_turn(self.loop)
            self.log.append((turn, describe(self.tasks), [state_of(h) for h in self.helpers]))
            if turn > 0 and not asyncio.all_tasks(self.loop):
                return self.log
            for task in self.tasks if turn >= TURNS else []:
                task.cancel("the end")

    def note(self, task, step, result):
        self.log.append((step, self.tasks.index(task), task.cancelling(), describe(result)))

    async def actor(self, body):
        self.tasks.append(asyncio.current_task())
        await self.perform(body)
        return next(self.numbers)

    def pause(self, number):
        return asyncio.sleep(0, number)

    def sleep(self, _):
        return asyncio.sleep(NEVER)

    def fail(self, number):
        raise KeyError(number)

    def cancel(self, number):
        return self.target(number).cancel(number)

    def uncancel(self, number):
        return self.target(number).uncancel()

    def interrupt(self, number):
        waiter = self.target(number)._fut_waiter
        if waiter and not waiter.done() and not isinstance(waiter, asyncio.Task):
            waiter.set_exception(OSError(number))

    def put(self, number):
        return self.queue.put(number)

    def get(self, _):
        return self.queue.get()

    def put_nowait(self, number):
        return self.queue.put_nowait(number)

    def get_nowait(self, _):
        return self.queue.get_nowait()

    def task_done(self, _):
        self.queue.task_done()

    def shut_down(self, number):
        if number < 2 and sys.version_info >= (3, 13):
            self.queue.shutdown(immediate=number)

    def release(self, number):
        return self.mutex.release() if number < 4 else self.mutex.acquire()

    def add_permit(self, number):
        return self.permits.release() if number < 6 else self.permits.acquire()

    def set(self, _):
        self.event.set()

    def clear(self, _):
        self.event.clear()

    def wait(self, _):
        return self.event.wait()

    async def timeout(self, body, _, delay=NEVER):
        async with asyncio.timeout(delay) as limit:
            self.helpers.append(limit)
            await self.perform(body)

    async def expire(self, before, after):
        async with asyncio.timeout(NEVER) as limit:
            self.helpers.append(limit)
            await self.perform(before)
            limit.reschedule(0)
            await self.timeout(after, [], 0 if before else None)

    async def group(self, child, own):
        async with asyncio.TaskGroup() as group:
            # A group cancels its tasks in the order of a set, so only one is pending at a time.
            self.groups.append(group)
            self.helpers.append(group)
            group.create_task(self.actor(child))
            await self.perform(own)

    def adopt(self, number):
        if self.groups and not (group := self.groups[number % len(self.groups)])._tasks:
            group.create_task(self.actor([("pause", 0), ("fail", 0)][: number % 3]))

    def cancel_group(self, number):
        if self.groups and sys.version_info >= (3, 15):
            self.groups[number % len(self.groups)].cancel()

    async def gather(self, *bodies, wrap=lambda child: child, **options):
        self.gathers.append(asyncio.gather(*(wrap(self.actor(b)) for b in bodies), **options))
        return await self.gathers[-1]

    def gather_all(self, *bodies):
        return self.gather(*bodies, [], return_exceptions=True)

    def gather_tasks(self, *bodies):
        return self.gather(*bodies, wrap=self.loop.create_task)

    def cancel_gather(self, number):
        return self.gathers[number % len(self.gathers)].cancel(number) if self.gathers else None


def events_of(seed, new_loop, factory):
    chance = random.Random(seed)
    theme = THEMES[seed % len(THEMES)]
    program = [random_body(chance, theme) for _ in range(chance.randint(2, 6))]
    with closing(new_loop()) as loop:
        loop.set_task_factory(factory)
        return Machine(loop, with_dicts=seed % 3 == 0).run(program)


@pytest.mark.time_limit(120)
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("factory", FACTORIES)
def test_random_programs_match_stock_asyncio(factory):
    first = PROGRAMS * list(FACTORIES).index(factory)
    # Python fails to warn of a coroutine that it collects inside a namedtuple's __new__.
    gc.disable()
    for seed in range(first, first + PROGRAMS):
        gc.collect(0)
        ours = events_of(seed, aioev.new_event_loop, FACTORIES[factory])
        assert ours == events_of(seed, asyncio.new_event_loop, FACTORIES[factory]), seed


@pytest.mark.parametrize("count", [2, 40])
async def test_gather_runs_a_repeated_argument_once(count):
    children = [asyncio.sleep(0, number) for number in range(count)]
    assert await asyncio.gather(*children, children[0]) == [*range(count), 0]


async def test_gather_refuses_a_future_of_another_loop(new_loop):
    with closing(new_loop()) as other, pytest.raises(ValueError, match="different loop"):
        asyncio.gather(asyncio.get_running_loop().create_future(), other.create_future())


async def test_gather_survives_a_change_to_its_children():
    outer = asyncio.gather(asyncio.sleep(0, 1), asyncio.sleep(0, 2))
    del outer._children[0]
    assert await outer == [2]


async def test_a_helper_refuses_a_second_loop(new_loop):
    event = asyncio.Event()
    with closing(new_loop()) as other:
        event._loop = other
        with pytest.raises(RuntimeError, match="bound to a different event loop"):
            await event.wait()


async def test_a_group_that_is_cancelled_while_it_waits_cancels_every_task():
    async def parent():
        async with asyncio.TaskGroup() as group:
            children.extend(group.create_task(asyncio.sleep(NEVER)) for _ in range(5))

    children = []
    task = asyncio.create_task(parent())
    await asyncio.sleep(0)
    task.cancel("why")
    with pytest.raises(asyncio.CancelledError, match="why"):
        await task
    assert [child.cancelled() for child in children] == [True] * 5


async def test_long_lines_are_served_in_order():
    async def wait(number):
        await semaphore.acquire()
        await event.wait()
        order.append(number)

    semaphore, event, order = asyncio.Semaphore(0), asyncio.Event(), []
    everyone = asyncio.gather(*map(wait, range(600)))
    await asyncio.sleep(0)
    for _ in range(600):
        semaphore.release()
    await asyncio.sleep(0)
    event.set()
    await everyone
    assert (order, semaphore._value) == (list(range(600)), 0)


@pytest.mark.parametrize("odd", ["deleted", None, 1.5, 2**70, "text", []])
async def test_odd_state_is_left_to_asyncio(odd):
    def outcomes():
        found = []
        for cls, method, *args in calls:
            for field in sorted(vars(cls()).keys() - {"_cancel_on_enter"}):  # it would cancel us
                helper = cls()
                delattr(helper, field) if odd == "deleted" else setattr(helper, field, copy(odd))
                try:
                    result = getattr(helper, method)(*args)
                    found.append(
                        describe(result.send(None) if asyncio.iscoroutine(result) else result)
                    )
                except Exception as error:
                    found.append((cls, method, field, type(error)))
        return found

    calls = [
        *((asyncio.Queue, *call) for call in [("put", 1), ("get",), ("get_nowait",)]),
        *((cls, m) for cls in (asyncio.Lock, asyncio.Semaphore) for m in ("acquire", "release")),
        *((asyncio.Event, method) for method in ("wait", "set")),
        (asyncio.TaskGroup, "__aenter__"),
    ]
    accelerated = outcomes()
    aioev.accelerate(False)
    assert accelerated == outcomes()
