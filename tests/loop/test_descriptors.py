import asyncio
import os
import socket

import pytest
from support.waiting import counting_polls


async def test_socket_closed_before_the_loop_polls_it():
    loop = asyncio.get_running_loop()
    mine, other = socket.socketpair()
    fd = mine.fileno()
    loop.add_reader(fd, lambda: None)
    mine.close()
    assert await asyncio.sleep(0.02, "alive") == "alive"
    assert loop.remove_reader(fd) is True
    other.close()


async def test_watching_a_closed_descriptor_raises():
    loop = asyncio.get_running_loop()
    r, w = os.pipe()
    os.close(r)
    os.close(w)
    with pytest.raises(OSError):
        loop.add_reader(r, lambda: None)
    with pytest.raises(ValueError):
        loop.add_writer(-1, lambda: None)
    await asyncio.sleep(0.01)
    assert not loop.remove_reader(r)


async def test_descriptor_number_reused_within_one_iteration(until):
    loop = asyncio.get_running_loop()
    calls = []
    fd, _old_w = os.pipe()
    loop.add_reader(fd, calls.append, "old")
    await asyncio.sleep(0.005)
    new_r, new_w = os.pipe()
    loop.remove_reader(fd)
    os.dup2(new_r, fd)  # same number, same event mask, another pipe
    loop.add_reader(fd, lambda: calls.append(os.read(fd, 16)))
    os.write(new_w, b"new")
    await until(lambda: calls)
    loop.remove_reader(fd)
    assert calls == [b"new"]


async def test_no_busy_loop_after_closing_a_watched_duplicate():
    loop = asyncio.get_running_loop()
    mine, _other = socket.socketpair()
    twin = os.dup(mine.fileno())
    writable = asyncio.Event()
    loop.add_writer(twin, writable.set)
    await writable.wait()
    loop.remove_writer(twin)
    os.close(twin)  # the open file lives on through `mine`, and stays writable
    with counting_polls() as polls:
        await asyncio.sleep(0.02)
        assert polls() < 5


async def test_cancelled_create_connection_gives_up_the_socket(tcp_pair):
    loop = asyncio.get_running_loop()
    near, far = tcp_pair()
    attempt = loop.create_task(loop.create_connection(asyncio.Protocol, sock=near))
    await asyncio.sleep(0)
    attempt.cancel()
    with pytest.raises(asyncio.CancelledError):
        await attempt
    assert await loop.sock_recv(far, 1) == b""
    # Otherwise its finalizer closes whatever gets that number next.
    assert near.fileno() == -1


async def test_regular_file_is_refused_with_an_exception(tmp_path):
    loop = asyncio.get_running_loop()
    path = tmp_path / "redirected-input"
    path.write_bytes(b"line\n")
    with path.open("rb") as file:
        # Callers catch these and fall back to blocking reads.
        with pytest.raises(PermissionError):
            loop.add_reader(file.fileno(), lambda: None)
        with pytest.raises(ValueError):
            await loop.connect_read_pipe(asyncio.Protocol, file)
        await asyncio.sleep(0.01)


async def test_write_pipe_reports_that_the_reader_left(until):
    r, w = os.pipe()
    lost = []

    class Probe(asyncio.Protocol):
        def connection_lost(self, exc):
            lost.append(exc)

    loop = asyncio.get_running_loop()
    transport, _ = await loop.connect_write_pipe(Probe, os.fdopen(w, "wb", 0))
    transport.write(bytes(1 << 20))
    await asyncio.sleep(0.01)
    assert transport.get_write_buffer_size() > 0
    os.close(r)
    await until(lambda: lost)
    assert len(lost) == 1 and isinstance(lost[0], BrokenPipeError)


async def test_cancelled_sock_recv_leaves_its_successor_waiting(tcp_pair):
    near, far = tcp_pair()
    loop = asyncio.get_running_loop()
    first = loop.create_task(loop.sock_recv(near, 16))
    await asyncio.sleep(0)
    first.cancel()
    loop.call_later(0.01, far.send, b"second")
    assert await loop.sock_recv(near, 16) == b"second"


async def test_reader_can_be_removed_after_its_socket_was_closed(tcp_pair):
    near, _far = tcp_pair()
    loop = asyncio.get_running_loop()
    loop.add_reader(near, print)
    near.close()
    assert loop.remove_reader(near) is True
