"""Make another project's tests get the chosen loop wherever they ask asyncio for one."""

import asyncio
import functools

# The kinds of loop made since the set was last cleared: the proof of what a test ran on.
loops_made = set()


def aioev_class(accelerate):
    import aioev

    if accelerate and not aioev.accelerate():
        raise RuntimeError("aioev.accelerate() replaced nothing")
    return aioev.Loop


def uvloop_class():
    import uvloop

    class Loop(uvloop.Loop):
        # CPython's clean-up code reads this after each test; without it uvloop fails them all.
        _default_executor = None

    return Loop


def record_stock_loops(replacement=()):
    initialise = asyncio.SelectorEventLoop.__init__

    @functools.wraps(initialise)
    def record(self, *args, **kwargs):
        if not isinstance(self, replacement):
            loops_made.add("asyncio")
        initialise(self, *args, **kwargs)

    asyncio.SelectorEventLoop.__init__ = record


def swap_in(loop):
    """`loop` is "asyncio", "uvloop", "aioev" or "accelerated"."""
    if loop == "asyncio":
        record_stock_loops()
        return

    loop_class = uvloop_class() if loop == "uvloop" else aioev_class(loop == "accelerated")
    record_stock_loops(loop_class)
    initialise = loop_class.__init__

    def record(self, selector=None):
        loops_made.add(loop)
        initialise(self)

    # Patched in place, because a subclass could leave aioev's fast paths.
    loop_class.__init__ = record
    asyncio.unix_events._UnixDefaultEventLoopPolicy._loop_factory = loop_class
    for module in (asyncio, asyncio.unix_events):
        for name in ("SelectorEventLoop", "EventLoop"):
            if hasattr(module, name):
                setattr(module, name, loop_class)
