import asyncio
import contextlib
import contextvars
import errno
import os
import resource

import pytest
from support.errors import fail
from support.sockets import unix_pair
from support.waiting import counting_polls, run_one_turn, turns, until


@pytest.fixture(params=["reader", "writer"])
def side(request):
    return request.param


def watch_calls(side):
    loop = asyncio.get_running_loop()
    return getattr(loop, f"add_{side}"), getattr(loop, f"remove_{side}")


def ready_pair():
    """Sockets of which the first is both readable and writable."""
    near, far = unix_pair()
    far.send(b"x")
    return near, far


async def test_callback_runs_once_a_turn_while_the_descriptor_is_ready(side):
    (add, remove), (near, _far), calls = watch_calls(side), ready_pair(), []
    assert add(near, lambda *args: calls.append(args), 1, 2) is None
    await turns(2)
    calls.clear()
    await turns(5)
    assert calls == [(1, 2)] * 5
    assert remove(near.fileno()) is True
    assert remove(near) is False
    await turns()
    assert len(calls) == 5


async def test_adding_again_replaces_the_callback_even_if_it_is_already_queued(side):
    (add, remove), (near, _far), calls = watch_calls(side), ready_pair(), []
    add(near, calls.append, "old")
    await turns(1)
    add(near.fileno(), calls.append, "new")
    await turns()
    remove(near)
    assert set(calls) == {"new"}


async def test_removal_takes_back_a_callback_of_the_same_turn(side):
    add, remove = watch_calls(side)
    pairs, calls = [ready_pair(), ready_pair()], []

    def remove_both():
        calls.append([remove(near) for near, _ in pairs])

    for near, _ in pairs:
        add(near, remove_both)
    await turns()
    assert calls == [[True, True]]


async def test_callback_runs_in_the_context_it_was_added_in(side):
    (add, remove), (near, _far), seen = watch_calls(side), ready_pair(), set()
    owner = contextvars.ContextVar("owner")
    owner.set("adder")
    add(near, lambda: seen.add(owner.get()))
    owner.set("later")
    await turns()
    remove(near)
    assert seen == {"adder"}


async def test_failing_callback_stays_registered(side, loop_errors):
    (add, remove), (near, _far) = watch_calls(side), ready_pair()
    error = KeyError()
    add(near, fail, error)
    await until(lambda: len(loop_errors) > 1)
    assert remove(near)
    assert {report["exception"] for report in loop_errors} == {error}
    loop_errors.clear()


async def test_reader_runs_before_writer_and_each_is_removed_alone():
    loop, (near, _far), calls = asyncio.get_running_loop(), ready_pair(), []
    loop.add_writer(near, calls.append, "write")
    loop.add_reader(near, calls.append, "read")
    await turns(2)
    assert calls == ["read", "write"]
    loop.remove_reader(near)
    await turns(2)
    loop.remove_writer(near)
    assert calls[2:] == ["write", "write"]


async def test_hang_up_wakes_a_reader_and_a_blocked_writer():
    loop, woken = asyncio.get_running_loop(), set()
    (empty, its_writer), (its_reader, full) = os.pipe(), os.pipe2(os.O_NONBLOCK)
    os.write(full, bytes(1 << 22))
    loop.add_reader(empty, woken.add, "reader")
    loop.add_writer(full, woken.add, "writer")
    await turns()
    assert woken == set()
    os.close(its_writer)
    os.close(its_reader)
    await until(lambda: woken == {"reader", "writer"})


async def test_hundreds_of_ready_descriptors_are_all_served():
    loop, served = asyncio.get_running_loop(), set()
    pairs = [ready_pair() for _ in range(300)]
    for near, _ in pairs:
        loop.add_reader(near, served.add, near)
    await turns()
    assert len(served) == 300


async def test_descriptor_beyond_the_range_of_select():
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if hard_limit <= 2000:
        pytest.skip("needs more descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (2001, hard_limit))
    (near, _far), readable = ready_pair(), asyncio.Event()
    asyncio.get_running_loop().add_reader(os.dup2(near.fileno(), 2000), readable.set)
    assert await readable.wait()


@pytest.mark.parametrize(
    ("make", "error", "code"),
    [
        pytest.param(lambda: -1, ValueError, None, id="negative"),
        pytest.param(lambda: 5_000_000, OSError, errno.EBADF, id="millions"),
        pytest.param(lambda: 2**31 - 1, OSError, errno.EBADF, id="INT_MAX"),
        pytest.param(lambda: 2**40, OverflowError, None, id="beyond int"),
        pytest.param(lambda: "3", ValueError, None, id="text"),
        pytest.param(lambda: None, ValueError, None, id="None"),
        pytest.param(lambda: os.open("/", os.O_PATH), OSError, errno.EBADF, id="O_PATH"),
        pytest.param(lambda: os.open("/", os.O_RDONLY), OSError, errno.EPERM, id="directory"),
        pytest.param(lambda: os.open(__file__, os.O_RDONLY), OSError, errno.EPERM, id="file"),
        pytest.param(lambda: os.open(os.devnull, os.O_RDWR), OSError, errno.EPERM, id="null"),
    ],
)
async def test_bad_descriptor_is_an_exception(side, make, error, code):
    (add, remove), descriptor = watch_calls(side), make()
    with pytest.raises(error) as caught:
        add(descriptor, print)
    assert getattr(caught.value, "errno", None) == code
    await asyncio.sleep(0.001)
    if code:
        assert remove(descriptor) is False


async def test_closed_socket_object_is_refused(side):
    (add, _), (near, _far) = watch_calls(side), unix_pair()
    near.close()
    with pytest.raises(ValueError, match="Invalid file descriptor: -1"):
        add(near, print)


def test_the_loops_own_epoll_descriptor_is_refused(new_loop):
    def epoll_descriptors():
        paths = {fd: f"/proc/self/fd/{fd}" for fd in range(256)}
        links = {fd: os.readlink(path) for fd, path in paths.items() if os.path.lexists(path)}
        return {fd for fd, link in links.items() if "eventpoll" in link}

    before, refused = epoll_descriptors(), []
    with contextlib.closing(new_loop()) as loop:
        for fd in epoll_descriptors() - before:
            try:
                loop.add_reader(fd, int)
            except OSError as error:
                refused.append(error.errno)
        run_one_turn(loop)
    assert errno.EINVAL in refused


async def test_dropping_one_side_of_a_closed_descriptor_does_not_end_the_process():
    loop, (near, _far) = asyncio.get_running_loop(), unix_pair()
    fd = near.fileno()
    loop.add_reader(fd, int)
    loop.add_writer(fd, int)
    await turns()
    near.close()
    with contextlib.suppress(OSError):  # stock asyncio notices here
        loop.remove_writer(fd)
    assert await asyncio.sleep(0.005, "alive") == "alive"


async def test_closed_descriptor_that_is_still_watched_survives_a_rebuild_of_the_poller():
    loop = asyncio.get_running_loop()
    (forgotten, _peer), (near, far) = unix_pair(), unix_pair()
    twin = os.dup(near.fileno())
    loop.add_reader(forgotten.fileno(), int)
    loop.add_reader(twin, int)
    await turns()
    forgotten.close()
    loop.remove_reader(twin)
    os.close(twin)
    far.send(b"an event under a number that is gone")
    await turns()
    assert await loop.sock_recv(near, 8) == b"an event"


async def test_number_of_a_closed_transport_can_be_watched_at_once():
    loop, (near, _far) = asyncio.get_running_loop(), unix_pair()
    (successor, _peer), fd = ready_pair(), near.fileno()
    _, writer = await asyncio.open_connection(sock=near)
    await turns()
    writer.close()
    await writer.wait_closed()
    readable = asyncio.Event()
    loop.add_reader(os.dup2(successor.fileno(), fd), readable.set)
    assert await readable.wait()


async def test_descriptor_of_a_transport_cannot_be_taken_over(side):
    (add, remove), (near, _far) = watch_calls(side), unix_pair()
    transport, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, sock=near)
    with pytest.raises(RuntimeError, match="is used by transport"):
        add(near.fileno(), print)
    with pytest.raises(RuntimeError, match="is used by transport"):
        remove(near)
    transport.close()


async def test_loop_sleeps_when_nothing_it_watches_is_ready():
    loop, (near, _far) = asyncio.get_running_loop(), unix_pair()
    loop.add_reader(near, print)
    loop.add_writer(near, int)
    await turns()
    loop.remove_writer(near)
    with counting_polls() as polls:
        await asyncio.sleep(0.02)
        assert polls() < 5


def test_making_a_loop_without_free_descriptors_is_an_exception(run_script):
    done = run_script("""
        import errno, gc, os, resource

        lowest_free = os.dup(0)
        os.close(lowest_free)
        hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        for spare in range(12):
            resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free + spare, hard_limit))
            try:
                new_loop().close()
                print("made")
            except OSError as error:
                print(errno.errorcode[error.errno])
            gc.collect()
    """)
    assert done.returncode == 0, done.stderr
    assert set(done.stdout.split()) == {"EMFILE", "made"}


@pytest.mark.parametrize("quiet_turns", [0, 1, 2, 62, 63, 64, 65, 300])
async def test_busy_loop_notices_input_in_the_next_turn_and_in_order(quiet_turns):
    loop, calls = asyncio.get_running_loop(), []
    pairs = [unix_pair() for _ in range(3)]
    for index, (near, _) in enumerate(pairs):
        loop.add_reader(near, lambda near=near, index=index: calls.append((index, near.recv(1))))
    await turns(1 + quiet_turns)
    for index in (2, 0, 1):
        pairs[index][1].send(b"x")
    await turns(1)
    assert calls == []
    await turns(1)
    assert calls == [(2, b"x"), (0, b"x"), (1, b"x")]
