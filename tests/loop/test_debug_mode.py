import asyncio
import gc
import logging
import re
import sys
import time

import pytest
from support.errors import fail, take_only
from support.waiting import turns


def debug_loop():
    loop = asyncio.get_running_loop()
    loop.set_debug(True)
    return loop


def test_development_mode_switches_it_on(run_script):
    done = run_script("loop = new_loop(); print(loop.get_debug()); loop.close()", "-X", "dev")
    assert (done.stdout, done.stderr) == ("True\n", "")


async def test_everything_knows_where_it_was_created():
    loop = debug_loop()
    for make in (
        lambda: loop.call_soon(int),
        lambda: loop.call_soon_threadsafe(int),
        lambda: loop.call_later(1, int),
        lambda: loop.call_at(1, int),
        lambda: loop.create_task(turns()),
    ):
        assert f"created at {__file__}:{make.__code__.co_firstlineno}" in repr(make())
    assert "created at " in repr(loop.create_future())
    await turns()


async def test_cancelled_handle_remembers_its_callback():
    handle = debug_loop().call_soon(len, "abc")
    handle.cancel()
    assert repr(handle).startswith("<Handle cancelled len('abc') created at ")


async def test_reports_carry_the_place_of_creation(loop_errors):
    loop = debug_loop()
    loop.call_soon(fail, KeyError())
    await turns()
    assert take_only(loop_errors)["source_traceback"][-1].filename == __file__
    loop.create_future().set_exception(KeyError())
    gc.collect()
    assert __file__ in [frame.filename for frame in take_only(loop_errors)["source_traceback"]]


async def test_calls_from_the_wrong_thread_are_refused():
    loop = debug_loop()
    future = loop.create_future()
    future.add_done_callback(id)
    for attempt in (
        lambda: loop.call_soon(int),
        lambda: loop.call_later(1, int),
        lambda: loop.call_at(1, int),
        lambda: future.set_result(None),
    ):
        with pytest.raises(RuntimeError, match="Non-thread-safe operation"):
            await asyncio.to_thread(attempt)


@pytest.mark.parametrize(
    ("method", "before", "named"),
    [
        ("call_soon", (), "call_soon"),
        ("call_soon_threadsafe", (), "call_soon_threadsafe"),
        ("call_later", (1,), "call_at"),
        ("call_at", (1,), "call_at"),
    ],
)
async def test_callbacks_are_checked(method, before, named):
    schedule = getattr(debug_loop(), method)
    with pytest.raises(TypeError, match=rf"^coroutines cannot be used with {named}\(\)$"):
        schedule(*before, asyncio.sleep)
    with pytest.raises(TypeError, match=rf"^a callable object was expected by {named}\(\), got 42"):
        schedule(*before, 42)


@pytest.mark.parametrize("debug", [True, False])
async def test_slow_callback_is_logged_in_debug_mode_only(debug, caplog):
    loop = asyncio.get_running_loop()
    loop.set_debug(debug)
    loop.slow_callback_duration = 0.005
    loop.call_soon(time.sleep, 0.01)
    await turns()
    pattern = r"Executing <Handle sleep\(0.01\) created at .*> took \d+\.\d{3} seconds"
    assert any(re.fullmatch(pattern, line) for line in caplog.messages) == debug


async def test_coroutine_origins_are_tracked_while_it_is_on():
    loop = debug_loop()
    await turns()
    assert sys.get_coroutine_origin_tracking_depth() > 0
    loop.set_debug(False)
    await turns()
    assert sys.get_coroutine_origin_tracking_depth() == 0


async def test_blocking_sockets_are_refused(tcp_pair):
    loop, (near, _far) = debug_loop(), tcp_pair()
    near.setblocking(True)
    for call in (
        loop.sock_recv(near, 1),
        loop.sock_recv_into(near, bytearray(1)),
        loop.sock_recvfrom(near, 1),
        loop.sock_recvfrom_into(near, bytearray(1)),
        loop.sock_sendall(near, b"x"),
        loop.sock_sendto(near, b"x", near.getpeername()),
        loop.sock_accept(near),
        loop.sock_connect(near, near.getpeername()),
    ):
        with pytest.raises(ValueError, match="the socket must be non-blocking"):
            await call


@pytest.mark.parametrize("secure", [False, True], ids=["tcp", "tls"])
async def test_a_server_works_with_every_debug_message_on(secure, tls, caplog):
    debug_loop()
    caplog.set_level("DEBUG", "asyncio")

    async def echo(reader, writer):
        writer.write(await reader.readline())
        writer.close()

    server = await asyncio.start_server(echo, "127.0.0.1", 0, ssl=tls.server if secure else None)
    reader, writer = await asyncio.open_connection(
        *server.sockets[0].getsockname(), ssl=tls.client if secure else None
    )
    writer.write(b"ping\n")
    assert await reader.read() == b"ping\n"
    writer.close()
    server.close()
    for phrase in ("is serving", "got a new connection from", "connected to"):
        assert phrase in caplog.text


async def test_debug_mode_names_the_task_that_blocked(caplog):
    loop = asyncio.get_running_loop()
    loop.set_debug(True)
    loop.slow_callback_duration = 0.01

    async def hog():
        time.sleep(0.03)

    with caplog.at_level(logging.WARNING, "asyncio"):
        await loop.create_task(hog(), name="culprit")
    assert any("culprit" in line and "took" in line for line in caplog.messages)
