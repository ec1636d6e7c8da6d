"""Each argument of each native method, replaced in turn by things of every wrong sort.

aioev may refuse more than asyncio, which often fails only later. It must not accept what asyncio
refuses, raise SystemError, or leave the loop unable to run.
"""

import asyncio
import contextlib
import decimal
import logging
import warnings
from contextlib import closing

import pytest
from reliability.links import Party, link
from support.sockets import unix_pair
from support.waiting import turns

pytestmark = [pytest.mark.aioev_only, pytest.mark.time_limit(90)]


class Hostile:
    def __getattr__(self, name):
        # asyncio reads special names to describe a failed callback, outside any `try`.
        raise AttributeError if name.startswith("__") else ZeroDivisionError

    __bool__ = __len__ = __iter__ = __float__ = __index__ = __eq__ = __hash__ = lambda *_: 1 // 0


def wrong_values():
    # No small number, which would be a descriptor, and no text that is a host's name or a path.
    numbers = [-1, 2**31 - 1, 2**64, -(2**64), 10**400, 1.5, float("nan"), decimal.Decimal(1)]
    released = memoryview(b"gone")
    released.release()
    buffers = [b"\0", bytearray(), memoryview(b"strided")[::2], released]
    return [None, *numbers, *buffers, "\0", (), [None], {}, int, KeyError, object(), Hostile()]


async def nothing():
    pass


@contextlib.asynccontextmanager
async def calls_on(subject, tls):
    """An object, with a correct call of each of its methods: name, arguments, keywords."""
    loop = asyncio.get_running_loop()
    if subject in ("loop", "socket calls"):
        sock, peer = unix_pair()
        peer.send(bytes(1000))
        with sock, peer:
            yield loop, (loop_calls if subject == "loop" else socket_calls)(sock)
            loop.remove_reader(sock), loop.remove_writer(sock)
    elif subject in ("future", "task"):
        future = loop.create_future() if subject == "future" else loop.create_task(nothing())
        yield future, FUTURE_CALLS
    elif subject == "datagram":
        transport, _ = await loop.create_datagram_endpoint(Quiet, local_addr=("127.0.0.1", 0))
        yield transport, [("sendto", [b"x", transport.get_extra_info("sockname")], {})]
        transport.abort()
    else:
        near, far = await link(subject, tls, Party(), Party())
        yield near.transport, TRANSPORT_CALLS
        near.transport.set_protocol(near)
        near.transport.abort(), far.transport.close()


class Quiet(asyncio.DatagramProtocol):
    pass


def loop_calls(sock):
    return [
        ("call_soon", [id, 1], {"context": None}),
        ("call_soon_threadsafe", [id, 1], {"context": None}),
        ("call_later", [0, id, 1], {"context": None}),
        ("call_at", [0, id, 1], {"context": None}),
        ("add_reader", [sock, id, 1], {}),
        ("add_writer", [sock, id, 1], {}),
        ("remove_reader", [sock], {}),
        ("remove_writer", [sock], {}),
        ("create_task", [nothing()], {"name": None, "context": None}),
    ]


def socket_calls(sock):
    return [
        ("sock_recv", [sock, 1], {}),
        ("sock_recv_into", [sock, bytearray(1)], {}),
        ("sock_recvfrom", [sock, 1], {}),
        ("sock_sendall", [sock, b"x"], {}),
    ]


FUTURE_CALLS = [
    ("add_done_callback", [id], {"context": None}),
    ("remove_done_callback", [id], {}),
    ("set_result", [1], {}),
    ("set_exception", [KeyError()], {}),
    ("cancel", [None], {}),
]
TRANSPORT_CALLS = [
    ("write", [b"x"], {}),
    ("writelines", [[b"x"]], {}),
    ("set_write_buffer_limits", [100, 0], {}),
    ("get_extra_info", ["socket", None], {}),
    ("set_protocol", [Party()], {}),
]


def variations(args, keywords):
    yield (), {}
    yield args, {"unknown": 1}
    for value in wrong_values():
        for place in range(len(args)):
            yield [*args[:place], value, *args[place + 1 :]], keywords
        for name in keywords:
            yield args, {**keywords, name: value}


async def errors_of(subject, tls, number, position):
    """What one wrong call raises, or makes the loop report."""
    loop, errors = asyncio.get_running_loop(), []
    loop.set_exception_handler(lambda _, context: errors.append(context.get("exception")))
    async with calls_on(subject, tls) as (target, calls):
        name, *correct = calls[number]
        args, keywords = list(variations(*correct))[position]
        try:
            result = getattr(target, name)(*args, **keywords)
            if subject == "socket calls":
                await result
        except Exception as error:
            errors.append(error)
        await turns(2)
    await turns(2)
    return f"{name}{args}{keywords}", errors


async def all_cases(subject, tls):
    async with calls_on(subject, tls) as (_, calls):
        counts = [len(list(variations(*call[1:]))) for call in calls]
    return [(number, position) for number, count in enumerate(counts) for position in range(count)]


@pytest.mark.parametrize("subject", ["loop", "socket calls", "future", "task", "datagram", "unix"])
def test_wrong_argument(subject, tls, new_loop):
    warnings.simplefilter("ignore")
    logging.disable()
    accepted_by_aioev_alone, refusals = [], 0
    with closing(new_loop()) as loop:
        for case in loop.run_until_complete(all_cases(subject, tls)):
            call, errors = loop.run_until_complete(errors_of(subject, tls, *case))
            assert not any(isinstance(error, SystemError) for error in errors), call
            refusals += bool(errors)
            if not errors:
                with closing(asyncio.new_event_loop()) as stock:
                    if stock.run_until_complete(errors_of(subject, tls, *case))[1]:
                        accepted_by_aioev_alone.append(call)
    assert refusals > 10
    assert not accepted_by_aioev_alone, "\n".join(accepted_by_aioev_alone)
