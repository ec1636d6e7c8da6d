"""Checks the extension's mirror of CPython's structs, at import.

Stock objects are put through their states on a pretend loop. At each one, the fields as the mirror
reads them must hold what the objects' own API says. Pointers are compared as addresses.
"""

import _asyncio
import contextlib
import contextvars
import os
import sys
from collections.abc import Iterator
from types import BuiltinFunctionType
from typing import Any

from ._originals import surprises


class Mismatch(Exception):
    pass


class PretendLoop:
    def __init__(self) -> None:
        self.callbacks: list[Any] = []

    def get_debug(self) -> bool:
        return False

    def call_soon(self, callback: object, *args: object, context: object) -> None:
        self.callbacks.append(callback)


async def wait_for(future: Any) -> None:
    await future


@contextlib.contextmanager
def pretend_to_run(loop: Any, task: object = None) -> Iterator[None]:
    """From 3.14 a task steps only on the running loop. The import may be inside a real task."""
    if sys.version_info >= (3, 14):
        real_loop = _asyncio._get_running_loop()
        _asyncio._set_running_loop(loop)
        swap_current_task = vars(_asyncio)["_swap_current_task"]
        real_task = swap_current_task(loop, task)
        try:
            yield
        finally:
            swap_current_task(loop, real_task)
            _asyncio._set_running_loop(real_loop)
    else:
        yield


class Probe:
    def __init__(self, tools: Any) -> None:
        self.tools = tools
        self.loop: Any = PretendLoop()
        self.context = contextvars.Context()

    def expect(self, thing: object, **values: object) -> None:
        fields = self.tools.read_fields(thing)
        for name, value in values.items():
            if fields.get(name) != (value if isinstance(value, int) else id(value)):
                raise Mismatch(name)

    def check_future(self) -> None:
        future: Any = _asyncio.Future(loop=self.loop)
        self.expect(future, loop=self.loop, state=0, blocking=0, log_exception=0)
        future._asyncio_future_blocking = True
        future.add_done_callback(print, context=self.context)
        self.expect(future, blocking=1, first_callback=print, first_context=self.context)
        future.set_result(self)
        self.expect(future, state=2, result=self, source_traceback=0, later_callbacks=0)

        future = _asyncio.Future(loop=self.loop)
        future.cancel(self)
        self.expect(future, state=1, cancel_message=self)

        future = _asyncio.Future(loop=self.loop)
        with contextlib.suppress(KeyError):
            try:
                raise KeyError
            except KeyError as error:
                future.set_exception(error)
                self.expect(future, log_exception=1, blocking=0)
                self.expect(future, exception=error, exception_traceback=error.__traceback__)
            finally:
                future.result()

    def check_task(self) -> tuple[object, object]:
        """Return the callables with which a stock task schedules a step and a wake-up."""
        future: Any = _asyncio.Future(loop=self.loop)
        coroutine = wait_for(future)
        task: Any = _asyncio.Task(coroutine, loop=self.loop, name="probe", context=self.context)
        step = self.loop.callbacks.pop()
        step()
        wakeup = future._callbacks[0][0]
        try:
            self.expect(step, task=task, exception=0)
            self.expect(task, coroutine=coroutine, name=task.get_name(), context=self.context)
            self.expect(task, waiter=future, must_cancel=0, log_destroy_pending=1)
            if sys.version_info >= (3, 14):
                _asyncio.future_add_to_awaited_by(task, future)
                self.expect(task, awaited_by=future, is_task=1, awaited_by_is_set=0)
                _asyncio.future_discard_from_awaited_by(task, future)
                with pretend_to_run(self.loop, task):
                    if not self.tools.find_thread_slots(task):
                        raise Mismatch("thread state")
        finally:
            future.set_result(None)
            task._log_destroy_pending = False
            task.cancel()
        self.expect(task, must_cancel=1, log_destroy_pending=0, cancel_requests=1)
        wakeup(future)
        address = self.tools.read_fields(task)["cancelled_error"]
        if address != id(task._make_cancelled_error()):
            raise Mismatch("cancelled_error")
        if not isinstance(wakeup, BuiltinFunctionType):
            raise Mismatch("wake-up")
        return step, wakeup


def check_layout(tools: Any) -> tuple[object, object] | None:
    """Return a stock task's step and wake-up callables, or None if the mirror is wrong."""
    probe = Probe(tools)
    try:
        if os.environ.get("AIOEV_STOCK_TASKS") == "1":
            raise Mismatch("AIOEV_STOCK_TASKS")
        with pretend_to_run(probe.loop):
            probe.check_future()
            return probe.check_task()
    except (Mismatch, AttributeError, LookupError, TypeError):
        surprises.append("Future and Task")
        return None


def make_unnamed_task(tools: Any) -> None:
    """`tools` acts as the loop, and so sees which counter names the task."""
    with contextlib.closing(wait_for(None)) as coroutine:
        task: Any = _asyncio.Task(coroutine, loop=tools)
        task._log_destroy_pending = False
