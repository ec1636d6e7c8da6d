"""The jobs of the soak, and the loopback servers that they talk to. Each checks what comes back."""

import asyncio
import collections
import contextlib
import hashlib
import itertools
import random
import socket
import subprocess
import sys

from reliability.links import STREAM
from soak import echo_server
from soak.echo_server import HOST, Echo
from support.waiting import turns

import aioev

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


class DatagramEcho(asyncio.DatagramProtocol):
    def connection_made(self, transport):
        self.datagram_received = transport.sendto


class World:
    def __init__(self, tls, held_count):
        self.tls, self.held_count = tls, held_count
        self.served, self.held, self.checked = set(), collections.deque(), 0

    async def __aenter__(self):
        loop = asyncio.get_running_loop()
        self.plain = await loop.create_server(lambda: Echo(self.served), HOST, backlog=1000)
        self.secure = await loop.create_server(lambda: Echo(self.served), HOST, ssl=self.tls.server)
        self.datagrams, _ = await loop.create_datagram_endpoint(DatagramEcho, (HOST, 0))
        # The far ends of the held connections are in another process, for its own descriptors.
        self.holder = await asyncio.create_subprocess_exec(
            sys.executable, echo_server.__file__, **PIPES
        )
        port, chance = int(await self.holder.stdout.readline()), random.Random(0)
        for _ in range(self.held_count):
            self.held.append(await asyncio.open_connection(HOST, port))
            await echo(self, self.held[-1], chance, 4)  # The first use of a stream allocates.
        return self

    async def __aexit__(self, *error):
        writers = [writer for _, writer in self.held]
        for each in (self.plain, self.secure, self.datagrams, *writers):
            each.close()
        await self.holder.communicate(b"stop")

    def is_at_rest(self):
        """Only the held connections are left, and no handshake is waiting to time out."""
        timers = asyncio.get_running_loop().stats().timers
        return not self.served and timers == 0

    def address(self, secure):
        return (self.secure if secure else self.plain).sockets[0].getsockname()

    async def connect(self, secure):
        context = self.tls.client if secure else None
        return await asyncio.open_connection(*self.address(secure), ssl=context)

    def check(self, received, sent):
        intact = received == sent
        assert intact, f"{len(received)} bytes came back for {len(sent)}, or they differ"
        self.checked += len(sent)


def some_bytes(chance, most_bits):
    """Sizes of every magnitude are about as likely."""
    start = chance.randrange(len(STREAM) // 2)
    return STREAM[start : start + int(2 ** chance.uniform(0, most_bits))]


async def send_in_pieces(writer, data, chance):
    cuts = sorted(chance.randrange(len(data)) for _ in range(chance.randrange(8)))
    for start, end in itertools.pairwise([0, *cuts, len(data)]):
        piece = chance.choice([bytes, bytearray, memoryview])(data[start:end])
        if chance.random() < 0.3:
            writer.writelines([piece[:10], piece[10:]])
        else:
            writer.write(piece)
        await writer.drain()


async def echo(world, streams, chance, most_bits):
    (reader, writer), data = streams, some_bytes(chance, most_bits)
    async with asyncio.TaskGroup() as group:
        group.create_task(send_in_pieces(writer, data, chance))
        world.check(await reader.readexactly(len(data)), data)


async def converse(world, chance, secure):
    reader, writer = streams = await world.connect(secure)
    with contextlib.closing(writer):
        for _ in range(chance.randrange(1, 20)):
            await echo(world, streams, chance, 20)
        if not secure:
            writer.write_eof()
            assert await reader.read() == b""
    await writer.wait_closed()


async def tcp(world, chance):
    await converse(world, chance, secure=False)


async def tls(world, chance):
    await converse(world, chance, secure=True)


async def held_connection(world, chance):
    world.held.rotate()
    await echo(world, world.held[0], chance, 12)


async def socket_calls(world, chance):
    loop, data, received = asyncio.get_running_loop(), some_bytes(chance, 20), bytearray()
    with socket.socket() as sock:
        sock.setblocking(False)
        await loop.sock_connect(sock, world.address(secure=False))
        async with asyncio.TaskGroup() as group:
            group.create_task(loop.sock_sendall(sock, data))
            while len(received) < len(data):
                with contextlib.suppress(TimeoutError):  # A cancelled read must lose nothing.
                    async with asyncio.timeout(chance.choice([0, 1e-4, None])):
                        received += await loop.sock_recv(sock, 1 << 16)
    world.check(received, data)


async def udp(world, chance):
    class Client(asyncio.DatagramProtocol):
        def datagram_received(self, data, address):
            replies.put_nowait(data)

    replies, address = asyncio.Queue(), world.datagrams.get_extra_info("sockname")
    loop = asyncio.get_running_loop()
    transport, _ = await loop.create_datagram_endpoint(Client, remote_addr=address)
    with contextlib.closing(transport):
        for _ in range(20):  # One at a time, so that the kernel has no reason to drop any.
            transport.sendto(data := some_bytes(chance, 13))
            world.check(await replies.get(), data)


async def child_process(world, chance):
    child, data = await asyncio.create_subprocess_exec("cat", **PIPES), some_bytes(chance, 19)
    if chance.random() < 0.2:
        child.kill()
        await child.communicate(data)
    else:
        world.check((await child.communicate(data))[0], data)
        assert child.returncode == 0


async def threads(world, chance):
    """A worker thread runs a loop of its own, which calls back into this one."""
    loop, data = asyncio.get_running_loop(), some_bytes(chance, 16)

    async def in_worker():
        back = asyncio.run_coroutine_threadsafe(asyncio.sleep(0, data), loop)
        return hashlib.sha256(await asyncio.wrap_future(back)).digest()

    digest = await asyncio.to_thread(lambda: aioev.run(in_worker()))
    world.check(digest, hashlib.sha256(data).digest())


async def abort(world, chance):
    reader, writer = await world.connect(secure=chance.random() < 0.3)
    writer.write(data := some_bytes(chance, 21))
    await turns(chance.randrange(6))
    writer.transport.abort()
    received = await reader.read()
    world.check(received, data[: len(received)])


async def cancellation(world, chance):
    """The first dozen turns of a connection are its set-up and its handshake."""
    task = asyncio.create_task(converse(world, chance, secure=chance.random() < 0.7))
    await turns(chance.randrange(16))
    task.cancel()
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()


async def timers(world, chance):
    delays = [chance.uniform(0, 0.01) for _ in range(50)]
    sleepers = [asyncio.create_task(asyncio.sleep(delay, delay)) for delay in delays]
    await turns(1)
    for sleeper in sleepers[::2]:
        sleeper.cancel()
    assert await asyncio.gather(*sleepers[1::2]) == delays[1::2]


JOBS = [tcp, tls, held_connection, socket_calls, udp, child_process, threads]
JOBS += [abort, cancellation, timers]
