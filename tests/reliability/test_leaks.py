"""Repeated use, on every path that can fail too, leaves memory, references and descriptors flat."""

import array
import asyncio
import contextlib
import ctypes
import gc
import io
import itertools
import logging
import socket
import ssl
import subprocess
import sys
import tempfile
import tracemalloc
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from reliability.links import (
    KINDS,
    BufferedParty,
    Party,
    both_lost,
    link,
    open_descriptors,
    settled,
)
from support.errors import fail
from support.sockets import reset_on_close, tcp_pair, unix_pair
from support.waiting import turns

pytestmark = pytest.mark.time_limit(90)

REPEATS, MOST_BATCHES = 6, 20
# More than aioev keeps for reuse, of each type. Filling that store would look like a leak.
SPARE_OBJECTS = 1100
# Handed to aioev wherever it takes an object, so that a reference which it keeps shows.
TOKEN = type("Token", (), {"__call__": lambda *_: None})()
ANY_ERROR = Exception, asyncio.CancelledError


async def wait_for(awaitable):
    return await awaitable


def refused(call, *args, **keywords):
    try:
        call(*args, **keywords)
    except ANY_ERROR:
        return
    raise AssertionError(f"{call} accepted {args}")


async def callbacks(loop, tls):
    for count in range(5):
        for schedule in ((loop.call_soon,), (loop.call_soon_threadsafe,), (loop.call_later, 0)):
            schedule[0](*schedule[1:], TOKEN, *[TOKEN] * count)
            handle = schedule[0](*schedule[1:], TOKEN, *[TOKEN] * count)
            repr(handle)
            handle.cancel()
    loop.call_later(1000, TOKEN).cancel()
    loop.call_soon(fail, KeyError(TOKEN))
    loop.call_soon(TOKEN, context=TOKEN)
    for wrong in (None, TOKEN):
        refused(loop.call_later, wrong, TOKEN)
        refused(loop.call_at, wrong, TOKEN)
    refused(loop.call_soon, TOKEN, unknown=TOKEN)
    await asyncio.to_thread(TOKEN)


async def watchers(loop, tls):
    near, far = unix_pair()
    with near, far, tempfile.TemporaryFile() as regular:
        for file in (near, near.fileno()):
            loop.add_writer(file, TOKEN, TOKEN)
            loop.add_reader(file, TOKEN)
            await turns(2)
        loop.remove_writer(near), loop.remove_reader(near)
        for wrong in (regular, -1, TOKEN):
            refused(loop.add_reader, wrong, TOKEN)


async def futures(loop, tls):
    for finish in ("set_result", "cancel", "set_exception"):
        future = loop.create_future()
        refused(future.result)
        refused(future.set_exception, TOKEN)
        for _ in range(3):
            future.add_done_callback(TOKEN)
        future.add_done_callback(fail)
        getattr(future, finish)(KeyError(TOKEN))
        refused(future.set_result, TOKEN)
        with contextlib.suppress(*ANY_ERROR):
            await future
    loop.create_future().set_exception(KeyError(TOKEN))
    loop.create_future().add_done_callback(TOKEN)


async def tasks(loop, tls):
    class BadYield:
        def __await__(self):
            yield TOKEN

    class Subclass(asyncio.Future):
        pass

    async def raise_error():
        raise KeyError(TOKEN)

    shared, kinds = loop.create_future(), [asyncio.Future(), Subclass()]
    awaited = [shared, shared, *kinds, BadYield(), raise_error(), asyncio.sleep(0, TOKEN)]
    started = [loop.create_task(wait_for(each), name="name") for each in awaited]
    started += [asyncio.Task(wait_for(shared)), loop.create_task(asyncio.sleep(100))]
    loop.create_task(wait_for(loop.create_future()))  # abandoned
    loop.create_task(raise_error()).cancel(TOKEN)
    refused(loop.create_task, TOKEN)
    await turns(2)
    repr(started)
    started[-1].cancel(TOKEN)
    for future in (shared, *kinds):
        future.set_result(TOKEN)
    await asyncio.gather(*started, return_exceptions=True)


async def asyncio_helpers(loop, tls):
    queue, lock, semaphore = asyncio.Queue(1), asyncio.Lock(), asyncio.Semaphore()
    event, reader = asyncio.Event(), asyncio.StreamReader()

    async def work():
        async with lock, semaphore, asyncio.timeout(100):
            await queue.put(TOKEN)
            await event.wait()
            await queue.get()

    for cancel in (False, True):
        with contextlib.suppress(ExceptionGroup):
            async with asyncio.TaskGroup() as group:
                for job in (work(), work(), semaphore.acquire(), queue.get())[: 2 + 2 * cancel]:
                    group.create_task(job)
                await turns(2)
                group.create_task(wait_for(TOKEN)) if cancel else event.set()
        event.clear()
    with contextlib.suppress(TypeError):
        await asyncio.gather(asyncio.sleep(0, TOKEN), wait_for(TOKEN))
    reader.feed_data(b"line\nrest")
    await reader.readline(), await reader.readexactly(2), await reader.read(10)
    asyncio.sleep(0, TOKEN).close()
    asyncio.sleep(0, TOKEN)


def connections(kind):
    async def exchange(loop, tls):
        for ending in ("close", "abort", "error"):
            reader = Party if kind == "pipe" or ending == "abort" else BufferedParty
            hooks = {"data": lambda party: (party.transport.close(), fail(KeyError(TOKEN)))}
            near, far = await link(kind, tls, Party(), reader(**hooks if ending == "error" else {}))
            near.transport.set_write_buffer_limits(1)
            near.transport.writelines([bytearray(near.take(15_000)) for _ in range(20)])
            near.transport.get_extra_info("socket", TOKEN)
            refused(near.transport.write, TOKEN)
            refused(near.transport.writelines, [b"", bytearray(1), TOKEN])
            refused(near.transport.set_write_buffer_limits, TOKEN)
            near.transport.abort() if ending == "abort" else near.transport.close()
            await both_lost(near, far)
            near.send(1)

    exchange.__name__ = kind
    return exchange


async def failed_handshakes(loop, tls):
    for peer_does in ("garbage", "hang up", "nothing", "cancel"):
        near, far = tcp_pair()
        options = {"ssl_handshake_timeout": 0.001 if peer_does == "nothing" else 10}
        opening = loop.create_task(
            loop.connect_accepted_socket(Party, near, ssl=tls.server, **options)
        )
        with far:
            await turns(3)
            if peer_does == "garbage":
                far.send(bytes(50))
            elif peer_does == "hang up":
                far.close()
            elif peer_does == "cancel":
                opening.cancel()
            with pytest.raises((ssl.SSLError, ConnectionError, asyncio.CancelledError)):
                await opening


async def servers(loop, tls):
    async def echo(reader, writer):
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            writer.write(await reader.read(10))

    good = await asyncio.start_server(echo, "127.0.0.1")
    bad = await loop.create_server(lambda: fail(KeyError(TOKEN)), "127.0.0.1")
    for server in (good, bad):
        address = server.sockets[0].getsockname()
        with socket.create_connection(address) as rude:
            reset_on_close(rude)
        reader, writer = await asyncio.open_connection(*address)
        writer.write(b"hello")
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            await reader.read()
        server.close()


async def datagrams(loop, tls):
    for ending in ("close", "abort"):
        near, far = unix_pair(socket.SOCK_DGRAM)
        sender, _ = await loop.create_datagram_endpoint(asyncio.DatagramProtocol, sock=near)
        receiver, _ = await loop.create_datagram_endpoint(asyncio.DatagramProtocol, sock=far)
        for size in (*[60_000] * 8, 1 << 20):
            sender.sendto(bytes(size), TOKEN)
        getattr(sender, ending)()
        await settled(lambda near=near: near.fileno() < 0)
        receiver.close()
    local = {"local_addr": ("127.0.0.1", 0)}
    transport, _ = await loop.create_datagram_endpoint(asyncio.DatagramProtocol, **local)
    transport.sendto(b"x", transport.get_extra_info("sockname"))
    await turns(2)
    transport.sendto(b"x", TOKEN)  # which is fatal


async def socket_calls(loop, tls):
    near, far = unix_pair()
    with near, far:
        cancelled = loop.create_task(loop.sock_recv(far, 10))
        await turns(2)
        cancelled.cancel()
        sending = loop.create_task(loop.sock_sendall(near, bytes(400_000)))
        await loop.sock_recv_into(far, bytearray(10))
        for wrong in (loop.sock_recv(far, TOKEN), loop.sock_sendall(near, TOKEN)):
            with pytest.raises(TypeError):
                await wrong
        far.close()
        with pytest.raises(ConnectionError):
            await sending


async def files(loop, tls):
    near, _ = await link("tcp", tls, Party(), asyncio.Protocol())
    with open(__file__, "rb") as file:
        await loop.sendfile(near.transport, file)
    await loop.sendfile(near.transport, io.BytesIO(b"not a real file"))
    near.transport.close()


async def lookups(loop, tls):
    async def look_up():
        other = asyncio.get_running_loop()
        cancelled = other.create_task(other.getaddrinfo("localhost", 80))
        await turns(1)
        cancelled.cancel()
        for host in ("localhost", "127.0.0.1"):
            await other.getaddrinfo(host, 80)
            with pytest.raises(socket.gaierror):
                await other.getaddrinfo(host, 80, family=socket.AF_UNIX)

    def in_a_loop_without_a_chosen_executor():
        with asyncio.Runner(loop_factory=type(loop)) as runner:
            runner.run(look_up())

    await asyncio.to_thread(in_a_loop_without_a_chosen_executor)


async def children(loop, tls):
    child = await asyncio.create_subprocess_exec(
        "cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    await child.communicate(b"hello")


async def unclosed_loops(loop, tls):
    def use_and_drop(close):
        other = type(loop)()
        other.run_until_complete(link("tcp", tls, Party(), Party()))
        other.create_task(wait_for(TOKEN))
        other.call_later(100, TOKEN)
        close and other.close()

    for close in (False, True):
        await asyncio.to_thread(use_and_drop, close)


WORK = [callbacks, watchers, futures, tasks, asyncio_helpers, failed_handshakes, servers, datagrams]
WORK += [socket_calls, files, lookups, children, unclosed_loops, *map(connections, KINDS)]


async def assert_flat(work, tls):
    import aioev

    loop = asyncio.get_running_loop()
    loop.set_exception_handler(lambda *_: None)
    logging.disable()
    warnings.simplefilter("ignore")
    loop.set_default_executor(ThreadPoolExecutor(1))
    types = [each for each in vars(aioev._core).values() if isinstance(each, type)]
    watched = [loop, TOKEN, tls.server, tls.client, *types]

    names = ["memory", "descriptors", *watched]
    # Made in advance, so that keeping the figures allocates nothing.
    batches = [array.array("q", [0] * len(names)) for _ in range(MOST_BATCHES)]

    async def measure(figures):
        for _ in range(REPEATS):
            await work(loop, tls)
        await turns()
        sys._clear_type_cache()
        gc.collect()
        figures[0] = tracemalloc.get_traced_memory()[0] // 8  # The smallest object has 16 bytes.
        figures[1] = open_descriptors()
        figures[2:] = array.array("q", map(sys.getrefcount, watched))

    def still_growing(count):
        """A leak grows in every batch. A cache stops, so two flat batches clear a figure."""
        pairs = list(itertools.pairwise(batches[:count]))
        flat = [sum(new[i] - old[i] < REPEATS for old, new in pairs) for i in range(len(names))]
        return [name for name, times in zip(names, flat, strict=True) if times < 2]

    await work(loop, tls)
    tracemalloc.start()
    await asyncio.gather(*[wait_for(asyncio.sleep(1e-9)) for _ in range(SPARE_OBJECTS)])
    for count, figures in enumerate(batches, 1):
        await measure(figures)
        if not still_growing(count):
            return
    raise AssertionError(f"growing: {still_growing(MOST_BATCHES)}")


@pytest.mark.aioev_only
@pytest.mark.parametrize("work", WORK, ids=lambda work: work.__name__)
async def test_repeated_use_is_flat(work, tls):
    await assert_flat(work, tls)


@pytest.mark.aioev_only
@pytest.mark.parametrize("mode", ["debug", "eager", "accelerated"])
async def test_repeated_use_is_flat_in_other_modes(mode, tls):
    import aioev

    async def work(loop, tls):
        for part in (futures, tasks, asyncio_helpers):
            await part(loop, tls)

    loop = asyncio.get_running_loop()
    if mode == "debug":
        asyncio.constants.DEBUG_STACK_DEPTH = sys.tracebacklimit = 0  # for speed
        loop.set_debug(True)
    elif mode == "accelerated":
        aioev.accelerate()
    elif sys.version_info >= (3, 12):
        loop.set_task_factory(asyncio.eager_task_factory)
    await assert_flat(work, tls)


@pytest.mark.aioev_only
@pytest.mark.parametrize("leaked", ["memory", "reference"])
async def test_the_check_finds_the_smallest_leak(leaked, tls):
    async def work(loop, tls):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(object() if leaked == "memory" else TOKEN))

    with pytest.raises(AssertionError, match="memory" if leaked == "memory" else "Token"):
        await assert_flat(work, tls)


@pytest.mark.parametrize("ending", ["result", "exception", "cancelled"])
async def test_finished_task_is_freed_without_the_collector(ending):
    gc.disable()

    async def body():
        await asyncio.sleep(100 if ending == "cancelled" else 1e-9)
        if ending == "exception":
            raise KeyError

    task = asyncio.create_task(body())
    await turns()
    task.cancel()
    await turns()
    assert task.cancelled() or bool(task.exception()) == (ending == "exception")
    reference = weakref.ref(task)
    del task
    assert reference() is None


@pytest.mark.aioev_only
@pytest.mark.parametrize("ending", ["close", "abort"])
@pytest.mark.parametrize("kind", KINDS)
async def test_closed_connection_is_freed_without_the_collector(kind, ending, tls):
    gc.disable()
    near, far = await link(kind, tls, Party(), Party())
    near.send(10)
    await settled(lambda: far.received)
    getattr(near.transport, ending)()
    await both_lost(near, far)
    things = [near, far, near.transport, far.transport, near.transport.get_extra_info("ssl_object")]
    references = [weakref.ref(thing) for thing in things if thing is not None]
    near = far = things = None
    await turns()
    assert [reference() for reference in references if reference()] == []


@pytest.mark.aioev_only
async def test_cancelled_timers_do_not_pile_up():
    loop = asyncio.get_running_loop()
    loop.call_later(100, int)  # It comes first, so no turn reaches the others.
    tracemalloc.start()
    for _ in range(20_000):
        loop.call_later(200, int).cancel()
    assert tracemalloc.get_traced_memory()[0] < 20_000
    assert loop.stats().timers == 1


@pytest.mark.aioev_only
async def test_memory_of_a_burst_is_given_back():
    loop = asyncio.get_running_loop()
    tracemalloc.start()
    for _ in range(70_000):
        loop.call_later(0, int)
    peak = tracemalloc.get_traced_memory()[0]
    await turns()
    await settled(lambda: loop.stats().idle_time > 0, 20)
    assert tracemalloc.get_traced_memory()[0] < peak / 20
