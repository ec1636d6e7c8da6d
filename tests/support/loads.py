"""Endless work for a loop."""

import functools
import operator


def keep_busy_in_c(loop, load, writable):
    """Give the loop endless work that runs no bytecode of the test's.

    The interpreter looks for signals and waiting threads between bytecodes, so under this
    load a native loop has to do so by itself.
    """
    if load == "io":
        loop.add_writer(writable, int)
    elif load != "idle":
        schedule = {"callbacks": (loop.call_soon,), "timers": (loop.call_later, 0)}[load]
        again = functools.partial(int)
        again.__setstate__((operator.call, (*schedule, again), None, None))
        again()
