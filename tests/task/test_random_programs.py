"""Random programs must do the same things in the same order as on stock asyncio.

Nothing here depends on real time. A timer is either due at once, with a deadline of its own
in the past, or never due, and a program is cancelled after a fixed number of turns.
"""

import asyncio
import contextvars
import itertools
import sys
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.programs import Interpreter
from support.properties import seeded
from support.waiting import run_one_turn

TURNS = 40
label = contextvars.ContextVar("label", default=None)

slots = st.integers(0, 2)
targets = st.integers(0, 7)
SIMPLE_STEPS = st.one_of(
    st.tuples(st.sampled_from(["pause", "fail", "uncancel", "put", "get"])),
    st.tuples(st.sampled_from(["set_event", "clear_event", "wait_event"])),
    st.tuples(st.sampled_from(["await_future", "shield_future", "resolve", "reject"]), slots),
    st.tuples(st.sampled_from(["cancel_future", "listen", "relabel"]), slots),
    st.tuples(st.sampled_from(["resolve_soon", "resolve_by_timer"]), slots),
    st.tuples(st.sampled_from(["join", "cancel", "cancel_soon"]), targets),
)


def steps_around(steps):
    body = st.lists(steps, max_size=4)
    return st.one_of(
        st.tuples(st.sampled_from(["spawn", "spawn_stock", "spawn_eager", "wait_for"]), body),
        st.tuples(st.sampled_from(["lock", "semaphore", "timeout", "catch"]), body),
        st.tuples(st.sampled_from(["gather", "group", "race"]), body, body),
    )


STEPS = st.recursive(SIMPLE_STEPS, steps_around, max_leaves=8)
PROGRAMS = st.lists(st.lists(STEPS, min_size=2, max_size=6), min_size=2, max_size=5)


class Machine(Interpreter):
    """Runs a program, with a method for each kind of step, and logs what happens."""

    def __init__(self, loop):
        super().__init__(loop, queue_size=1)
        self.futures = [loop.create_future(), loop.create_future(), asyncio.Future(loop=loop)]
        self.past_deadlines = itertools.count(-(10**6))
        self.names = itertools.count()

    def run(self, program):
        for body in program:
            self.adopt(self.loop.create_task(self.actor(body)))
        for turn in itertools.count():
            self.log.append(("turn", turn))
            run_one_turn(self.loop)
            if turn >= TURNS:
                if not asyncio.all_tasks(self.loop):
                    return self.log
                for task in self.tasks:
                    task.cancel("the end")

    def describe(self, error):
        return describe(error)

    def adopt(self, task):
        if task not in self.tasks:
            self.tasks.append(task)
            number = len(self.tasks)
            task.add_done_callback(lambda _: self.log.append(("done", number, outcome(task))))
        return task

    async def actor(self, body):
        self.adopt(asyncio.current_task())
        await self.perform(body)
        return next(self.names)

    def note(self, task, step, result):
        self.log.append((step, self.tasks.index(task), task.cancelling(), label.get(), result))

    async def pause(self):
        await asyncio.sleep(0)

    def fail(self):
        raise KeyError(next(self.names))

    def relabel(self, value):
        label.set(value)

    async def await_future(self, slot):
        return await self.futures[slot]

    async def shield_future(self, slot):
        return await asyncio.shield(self.futures[slot])

    def settle(self, slot, method, value):
        future, self.futures[slot] = self.futures[slot], self.loop.create_future()
        self.log.append((method, slot, label.get()))
        return None if future.done() else getattr(future, method)(value)

    def resolve(self, slot):
        self.settle(slot, "set_result", next(self.names))

    def reject(self, slot):
        self.settle(slot, "set_exception", ValueError(next(self.names)))

    def cancel_future(self, slot):
        return self.settle(slot, "cancel", next(self.names))

    def resolve_soon(self, slot):
        self.loop.call_soon(self.resolve, slot)

    def resolve_by_timer(self, slot):
        self.loop.call_at(next(self.past_deadlines), self.resolve, slot)

    def listen(self, slot):
        self.futures[slot].add_done_callback(
            lambda future: self.log.append(("heard", outcome(future), label.get()))
        )

    def spawn(self, body):
        self.adopt(self.loop.create_task(self.actor(body)))

    def spawn_stock(self, body):
        self.adopt(asyncio.Task(self.actor(body)))

    def spawn_eager(self, body):
        options = {"eager_start": True} if sys.version_info >= (3, 12) else {}
        self.adopt(type(asyncio.current_task())(self.actor(body), loop=self.loop, **options))

    async def join(self, number):
        # Shielded, because cancelling a ring of waiting tasks would recurse without end.
        return await asyncio.shield(self.target(number))

    def cancel(self, number):
        return self.target(number).cancel(next(self.names))

    def cancel_soon(self, number):
        self.loop.call_soon(self.cancel, number)

    def uncancel(self):
        return asyncio.current_task().uncancel()

    async def timeout(self, body):
        async with asyncio.timeout(0):
            await self.perform(body)

    async def gather(self, *bodies):
        return await asyncio.gather(*map(self.actor, bodies))

    async def group(self, child, own):
        async with asyncio.TaskGroup() as group:
            self.adopt(group.create_task(self.actor(child)))
            await self.perform(own)

    async def race(self, *bodies):
        tasks = [self.adopt(self.loop.create_task(self.actor(body))) for body in bodies]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return [task in done for task in tasks]

    async def put(self):
        await self.queue.put(next(self.names))

    async def get(self):
        return await self.queue.get()

    def set_event(self):
        self.event.set()

    def clear_event(self):
        self.event.clear()

    async def wait_event(self):
        await self.event.wait()


def describe(error):
    if isinstance(error, BaseExceptionGroup):
        return [describe(member) for member in error.exceptions]
    return type(error).__name__, error.args


def outcome(future):
    if future.cancelled():
        return "cancelled"
    return describe(future.exception()) if future.exception() else future.result()


def events_of(program, new_loop):
    with closing(new_loop()) as loop:
        return Machine(loop).run(program)


@pytest.mark.time_limit(120)
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_events_come_in_the_order_of_stock_asyncio(new_loop):
    @seeded(max_examples=200)
    @given(PROGRAMS)
    def compare(program):
        assert events_of(program, new_loop) == events_of(program, asyncio.new_event_loop)

    compare()
