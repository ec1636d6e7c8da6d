"""Checks the extension's mirror of CPython's structs, at import.

Stock objects are put through their states on a pretend loop. At each one, the fields as the mirror
reads them must hold what the objects' own API says. Pointers are compared as addresses.
"""

import _asyncio
import contextlib
import contextvars
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

FieldReader = Callable[[object], dict[str, int]]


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
def pretend_to_run(loop: Any) -> Iterator[None]:
    """From 3.14 a task steps only on the running loop. The import may be inside a real task."""
    if sys.version_info >= (3, 14):
        real_loop = _asyncio._get_running_loop()
        _asyncio._set_running_loop(loop)
        swap_current_task = vars(_asyncio)["_swap_current_task"]
        real_task = swap_current_task(loop, None)
        try:
            yield
        finally:
            swap_current_task(loop, real_task)
            _asyncio._set_running_loop(real_loop)
    else:
        yield


class Probe:
    def __init__(self, read_fields: FieldReader) -> None:
        self.read_fields = read_fields
        self.loop: Any = PretendLoop()
        self.context = contextvars.Context()

    def expect(self, thing: object, **values: object) -> None:
        fields = self.read_fields(thing)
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
        finally:
            future.set_result(None)
            task._log_destroy_pending = False
            task.cancel()
        self.expect(task, must_cancel=1, log_destroy_pending=0, cancel_requests=1)
        wakeup(future)
        address = self.read_fields(task)["cancelled_error"]
        if address != id(task._make_cancelled_error()):
            raise Mismatch("cancelled_error")
        return step, wakeup

    def use_default_names(self, count: int) -> None:
        for _ in range(count):
            future: Any = _asyncio.Future(loop=self.loop)
            future.set_result(None)
            _asyncio.Task(wait_for(future), loop=self.loop)
            self.loop.callbacks.pop()()


def probe(read_fields: FieldReader, unnamed_tasks: int) -> tuple[object, object] | None:
    """Return a stock task's step and wake-up callables, or None if the mirror is wrong.

    Creating `unnamed_tasks` tasks lets the caller see which counter names them.
    """
    checks = Probe(read_fields)
    with pretend_to_run(checks.loop), contextlib.suppress(Mismatch):
        checks.use_default_names(unnamed_tasks)
        if os.environ.get("AIOEV_STOCK_TASKS") != "1":
            checks.check_future()
            return checks.check_task()
    return None
