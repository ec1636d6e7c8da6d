"""Descriptors that are closed, duplicated, replaced or inherited behind the loop's back."""

import asyncio
import contextlib
import itertools
import os
import resource
import select
import socket
import threading

import pytest
from support.sockets import unix_pair
from support.waiting import counting_polls, turns


def kernel_sets():
    """The numbers of this process's epoll sets. A new set is made before the old is closed."""
    paths = [f"/proc/self/fd/{fd}" for fd in range(256)]
    return [path for path in paths if os.path.lexists(path) and "eventpoll" in os.readlink(path)]


async def receive(loop, near, far):
    loop.call_soon(far.send, b"x")
    await loop.sock_recv(near, 1)


async def time_out(loop, near, far):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(loop.sock_recv(near, 1), 0.001)


async def watch(loop, near, far):
    loop.add_reader(near, print)
    await turns(2)
    loop.remove_reader(near)


async def connect(loop, near, far):
    _, writer = await asyncio.open_connection(sock=near)
    writer.close()
    await writer.wait_closed()


@pytest.mark.parametrize("use", [receive, time_out, watch, connect])
async def test_handing_a_socket_over_leaves_the_other_watches_alone(use):
    loop, sets = asyncio.get_running_loop(), kernel_sets()
    for _ in range(25):
        near, far = unix_pair()
        with near.dup(), far:
            await use(loop, near, far)
            near.close()
            far.send(b"for the new owner")
            with counting_polls() as polls:
                await asyncio.sleep(0.001)
                assert polls() < 5
        assert kernel_sets() == sets


async def test_timed_out_receive_leaves_no_watch():
    loop, (near, far) = asyncio.get_running_loop(), unix_pair()
    await time_out(loop, near, far)
    assert loop.remove_reader(near) is False


@pytest.mark.stock_bug("it spins for as long as the duplicate is readable")
async def test_socket_closed_before_its_watch_is_removed_does_not_keep_the_loop_awake():
    loop, (near, far), (other, other_peer) = asyncio.get_running_loop(), unix_pair(), unix_pair()
    received = asyncio.ensure_future(loop.sock_recv(other, 1))
    fd, _duplicate = near.fileno(), near.dup()
    loop.add_reader(fd, print)
    near.close()
    loop.remove_reader(fd)
    far.send(b"x")
    await turns(50)
    with counting_polls() as polls:
        await asyncio.sleep(0.05)
        assert polls() < 5
    other_peer.send(b"y")
    assert await received == b"y"


@pytest.mark.parametrize("first_use", [receive, time_out])
async def test_sock_recv_wakes_after_dup2_onto_its_socket(first_use):
    loop, (sock, old_peer), (new, new_peer) = asyncio.get_running_loop(), unix_pair(), unix_pair()
    await first_use(loop, sock, old_peer)
    os.dup2(new.fileno(), sock.fileno())
    loop.call_later(0.001, new_peer.send, b"2")
    assert await loop.sock_recv(sock, 1) == b"2"


async def test_waits_on_both_sides_of_a_socket_end_one_by_one():
    loop, (near, far) = asyncio.get_running_loop(), unix_pair()
    sending = asyncio.ensure_future(loop.sock_sendall(near, bytes(1 << 20)))
    await receive(loop, near, far)
    size = 0
    while size < 1 << 20:
        size += len(await loop.sock_recv(far, 1 << 20))
    assert await sending is None


async def test_watching_a_deeply_nested_epoll_raises():
    """epoll_ctl(2) answers ELOOP beyond a depth of 5."""
    loop, sets = asyncio.get_running_loop(), [select.epoll() for _ in range(5)]
    for inner, outer in itertools.pairwise(sets):
        outer.register(inner.fileno(), select.EPOLLIN)
    with pytest.raises(OSError):
        loop.add_reader(sets[-1].fileno(), print)
    loop.add_reader(sets[-2].fileno(), print)
    assert await asyncio.sleep(0.001, "alive") == "alive"


async def test_another_thread_may_close_watched_sockets_at_any_moment():
    loop = asyncio.get_running_loop()
    for _ in range(200):
        sock = socket.socket()
        fd, closer = sock.fileno(), threading.Thread(target=sock.close)
        loop.add_reader(fd, int)
        closer.start()
        with contextlib.suppress(OSError):
            loop.add_writer(fd, int)
        await asyncio.sleep(0)
        closer.join()
        for remove in (loop.remove_writer, loop.remove_reader):
            with contextlib.suppress(OSError):
                remove(fd)
        assert loop.remove_reader(fd) is False


@pytest.mark.stock_bug("parent and child share one epoll set")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_child_with_no_descriptor_free_changes_only_its_own_watches(new_loop):
    loop, (near, far), calls = new_loop(), unix_pair(), []
    loop.add_reader(near, calls.append, "readable")
    if (child := os.fork()) == 0:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (os.dup(1) + 1,) * 2)
            loop.remove_reader(near)
            os._exit(loop.run_until_complete(asyncio.sleep(0.001, 7)))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    far.send(b"x")
    loop.run_until_complete(turns(2))
    loop.close()
    assert calls
