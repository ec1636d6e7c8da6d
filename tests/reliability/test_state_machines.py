"""Random sequences of calls on a transport, on tasks and on timers, checked after every call."""

import asyncio
import contextlib
import functools
import logging
import math
import warnings

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from reliability.links import STREAM, TWO_WAY_KINDS, BufferedParty, Party, both_lost, link, settled
from support.properties import seeded
from support.waiting import run_one_turn

pytestmark = [pytest.mark.aioev_only, pytest.mark.time_limit(90)]


def explore(machine, examples):
    options = seeded(max_examples=examples, stateful_step_count=30)
    run_state_machine_as_test(machine, settings=options)


ends = st.integers(0, 1)
sizes = st.sampled_from([0, 1, 100, 16_384, 16_385, 70_000, 130_000])
# The calls that a protocol may also make from inside a callback.
calls = st.sampled_from(["pause_reading", "resume_reading"] * 4 + ["close", "abort", "write_eof"])


class Connection(RuleBasedStateMachine):
    """Both ends of a connection. Each end gets a prefix of what the other sent; and all of it,
    unless it closed first or someone aborted."""

    def __init__(self, new_loop, kind, tls):
        super().__init__()
        self.loop, self.errors = new_loop(), []
        self.loop.set_exception_handler(lambda _, context: self.errors.append(context))
        self.parties = self.loop.run_until_complete(link(kind, tls, Party(), BufferedParty()))
        self.has_finished_writing = [False, False]
        self.has_closed = [False, False]
        self.was_aborted = False

    def can_write(self, end):
        party = self.parties[end]
        is_over = self.has_finished_writing[end] or party.transport.is_closing()
        return not is_over and party.sent < len(STREAM) - 600_000

    @rule(end=ends, size=sizes, form=st.sampled_from([bytes, bytearray, memoryview]))
    def write(self, end, size, form):
        if self.can_write(end):
            data = form(self.parties[end].take(size))
            self.parties[end].transport.write(data)
            if form is bytearray:
                data[:] = bytes(size)

    @rule(end=ends, parts=st.lists(sizes, max_size=4))
    def writelines(self, end, parts):
        if self.can_write(end):
            self.parties[end].transport.writelines(map(self.parties[end].take, parts))

    @rule(end=ends, call=calls)
    def call(self, end, call):
        transport = self.parties[end].transport
        if call == "write_eof" and not transport.can_write_eof():
            return
        self.has_finished_writing[end] |= call == "write_eof"
        self.has_closed[end] |= call == "close"
        self.was_aborted |= call == "abort"
        with contextlib.suppress(OSError if call == "write_eof" else ()):  # The peer may be gone.
            getattr(transport, call)()

    @rule(end=ends, event=st.sampled_from(["data", "pause", "resume", "eof"]), call=calls)
    def call_in_callback(self, end, event, call):
        def once(party):
            del party.hooks[event]
            self.call(end, call)

        self.parties[end].hooks[event] = once

    @rule(end=ends, high=sizes)
    def set_limits(self, end, high):
        self.parties[end].transport.set_write_buffer_limits(high)

    @rule(count=st.integers(1, 4))
    def run(self, count):
        for _ in range(count):
            run_one_turn(self.loop)

    @invariant()
    def protocol_is_paused_when_the_buffer_is_full(self):
        for party in self.parties:
            transport = party.transport
            if transport.get_write_buffer_size() > transport.get_write_buffer_limits()[1]:
                assert party.is_paused or transport.is_closing()

    @invariant()
    def nothing_went_wrong(self):
        assert not self.errors

    async def finish(self):
        near, far = self.parties
        is_intact = not (self.was_aborted or any(self.has_closed + self.has_finished_writing))
        for party in self.parties:
            party.hooks.clear()
            party.transport.resume_reading()
        if is_intact:
            await settled(lambda: (len(near.received), len(far.received)) == (far.sent, near.sent))
            await settled(lambda: not (near.is_paused or far.is_paused))
            near.transport.close()
        await both_lost(near, far)
        for end, (party, peer) in enumerate(((near, far), (far, near))):
            # An end with nothing to send is not reset, and closes only at the peer's EOF.
            if not (self.was_aborted or self.has_closed[end] or party.sent):
                half_closed = self.has_finished_writing[end]
                assert len(party.received) == peer.sent or half_closed

    def teardown(self):
        with contextlib.closing(self.loop):
            self.loop.run_until_complete(self.finish())
        assert not self.errors


@pytest.mark.parametrize("kind", TWO_WAY_KINDS)
def test_transport(kind, tls, new_loop):
    logging.disable()
    explore(lambda: Connection(new_loop, kind, tls), 25)


class World:
    """Futures and tasks on one loop, with a log of all that happens to them."""

    def __init__(self, loop):
        self.loop, self.things, self.log = loop, [loop.create_future()], []
        loop.set_exception_handler(lambda *_: None)

    def pick(self, index):
        return self.things[index % len(self.things)]

    def future(self, stock):
        self.things.append(asyncio.Future(loop=self.loop) if stock else self.loop.create_future())

    def task(self, stock, awaited, on_cancel):
        number, awaited = len(self.things), [self.pick(index) for index in awaited]

        async def body():
            for target in awaited:
                try:
                    self.log.append((number, await target))
                except asyncio.CancelledError as error:
                    self.log.append((number, error.args))
                    if on_cancel == "raise":
                        raise
                    if on_cancel == "uncancel":
                        asyncio.current_task().uncancel()
                await asyncio.sleep(0)
            return number

        make = functools.partial(asyncio.Task, loop=self.loop) if stock else self.loop.create_task
        self.things.append(make(body()))

    def call(self, index, method, *args):
        try:
            self.log.append(getattr(self.pick(index), method)(*args))
        except (Exception, asyncio.CancelledError) as error:
            self.log.append(type(error))

    def note_done(self, future):
        self.log.append(("done", self.things.index(future)))

    def picture(self):
        def waiter_of(thing):
            waiter = getattr(thing, "_fut_waiter", None)
            return waiter and self.things.index(waiter)

        alive = asyncio.all_tasks(self.loop)
        return self.log, [
            (each._state, each in alive, waiter_of(each), getattr(each, "_must_cancel", None))
            for each in self.things
        ]


indexes = st.integers(0, 6)
FUTURE_CALLS = [("set_result", 1), ("set_exception", KeyError), ("result",)]
FUTURE_CALLS += [("cancel", "why"), ("cancel",), ("uncancel",), ("cancelling",)]


class Tasks(RuleBasedStateMachine):
    """The same calls on stock asyncio and on aioev, which must stay alike."""

    def __init__(self, new_loop):
        super().__init__()
        self.worlds = World(asyncio.new_event_loop()), World(new_loop())

    @rule(stock=st.booleans())
    def future(self, stock):
        for world in self.worlds:
            world.future(stock)

    @rule(
        stock=st.booleans(),
        awaited=st.lists(indexes, min_size=1, max_size=3),
        on_cancel=st.sampled_from(["raise", "go on", "uncancel"]),
    )
    def task(self, stock, awaited, on_cancel):
        for world in self.worlds:
            world.task(stock, awaited, on_cancel)

    @rule(
        index=indexes,
        call=st.sampled_from(FUTURE_CALLS),
    )
    def call(self, index, call):
        for world in self.worlds:
            world.call(index, *call)

    @rule(index=indexes, method=st.sampled_from(["add_done_callback", "remove_done_callback"]))
    def listen(self, index, method):
        for world in self.worlds:
            world.call(index, method, world.note_done)

    @rule(mode=st.sampled_from(["plain", "debug", "wrapped"]))
    def switch_mode(self, mode):
        """The other modes hand steps to CPython's code, in the middle of a task's life."""
        loop = self.worlds[1].loop
        loop.set_debug(mode == "debug")
        loop.call_soon = lambda callback, *args, context=None: type(loop).call_soon(
            loop, lambda: callback(*args), context=context
        )
        if mode != "wrapped":
            del loop.call_soon

    @rule(count=st.integers(1, 3))
    def run(self, count):
        for world in self.worlds * count:
            run_one_turn(world.loop)

    @invariant()
    def are_alike(self):
        assert self.worlds[1].picture() == self.worlds[0].picture()

    def teardown(self):
        for world in self.worlds:
            world.loop.close()


def test_tasks(new_loop):
    warnings.simplefilter("ignore")  # of the coroutines that never started
    explore(lambda: Tasks(new_loop), 100)


class Timers(RuleBasedStateMachine):
    """On a clock that the test moves, timers fire by deadline and then in the order of setting."""

    def __init__(self, new_loop):
        super().__init__()
        self.loop, self.now, self.waiting, self.fired = new_loop(), -5.0, [], []
        self.loop.time = lambda: self.now

    @rule(deadlines=st.lists(st.integers(-9, 40) | st.sampled_from([-0.0, math.inf, -math.inf])))
    def set(self, deadlines):
        for when in deadlines:
            token = object()
            self.waiting.append((when, token, self.loop.call_at(when, self.fired.append, token)))

    @precondition(lambda self: self.waiting)
    @rule(start=st.integers(0, 5), stride=st.integers(1, 4))
    def cancel(self, start, stride):
        for *_, handle in self.waiting[start::stride]:
            handle.cancel()
        del self.waiting[start::stride]

    @rule(seconds=st.integers(0, 6))
    def advance(self, seconds):
        self.now += seconds
        due = sorted((each for each in self.waiting if each[0] <= self.now), key=lambda t: t[0])
        self.waiting = [each for each in self.waiting if each[0] > self.now]
        run_one_turn(self.loop)
        assert self.fired == [token for _, token, _ in due]
        self.fired.clear()

    @invariant()
    def count_is_right(self):
        assert self.loop.stats().timers == len(self.waiting)

    def teardown(self):
        self.loop.close()


def test_timers(new_loop):
    explore(lambda: Timers(new_loop), 40)
