"""What an exception handler sees."""

import asyncio
import logging
import sys
import traceback

from support.waiting import turns


def watch_current_exception():
    """Collects, for each report, the reported exception and the one that is being handled."""
    seen = []
    asyncio.get_running_loop().set_exception_handler(
        lambda _, context: seen.append((context["exception"], sys.exc_info()[1]))
    )
    return seen


def fail(*_):
    raise LookupError("from the program")


async def test_handler_sees_a_failed_callback_in_exc_info():
    seen = watch_current_exception()
    asyncio.get_running_loop().call_soon(fail)
    await turns()
    [(reported, current)] = seen
    assert current is reported


async def test_logger_exception_in_the_handler_logs_the_traceback():
    records = []
    logger = logging.Logger("program")
    logger.handle = records.append
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(lambda _, context: logger.exception(context["message"]))
    loop.call_later(0, fail)
    await turns()
    assert "LookupError: from the program" in logging.Formatter().format(records[0])


async def test_error_of_a_builtin_callback_has_a_traceback(loop_errors):
    loop = asyncio.get_running_loop()
    future = loop.create_future()
    future.cancel()
    loop.call_soon(future.set_result, None)
    await turns()
    assert traceback.extract_tb(loop_errors.pop()["exception"].__traceback__)


async def test_handler_sees_a_failed_done_callback_and_the_loop_then_forgets_it():
    seen, future = watch_current_exception(), asyncio.get_running_loop().create_future()
    future.add_done_callback(fail)
    future.set_result(None)
    await turns()
    [(reported, current)] = seen
    assert current is reported
    assert sys.exc_info()[1] is None
