"""Protocols that keep no queue, because the task they wake runs before their next call."""

import asyncio
import socket

import pytest
from support.protocols import Recorder, connect
from support.waiting import turns, until


class OneAtATime(asyncio.DatagramProtocol, asyncio.BufferedProtocol):
    """Drops whatever comes while nobody waits, as dnspython's protocol does."""

    def __init__(self):
        self.buffer, self.taken = memoryview(bytearray(4)), []
        self.waiter = asyncio.get_running_loop().create_future()
        self.taking = asyncio.create_task(self.take())

    async def take(self):
        while True:
            self.taken.append(await self.waiter)
            self.waiter = asyncio.get_running_loop().create_future()

    def datagram_received(self, data, address):
        if not self.waiter.done():
            self.waiter.set_result(data)

    def get_buffer(self, size_hint):
        return self.buffer

    def buffer_updated(self, count):
        self.datagram_received(bytes(self.buffer[:count]), None)


PIECES = [b"aaaa", b"bbbb", b"cccc", b"dddd"]


async def test_task_takes_each_datagram_of_a_burst():
    near, far = socket.socketpair(type=socket.SOCK_DGRAM)
    _, protocol = await asyncio.get_running_loop().create_datagram_endpoint(OneAtATime, sock=near)
    for piece in PIECES:
        far.send(piece)
    await turns(20)
    assert protocol.taken == PIECES


@pytest.mark.stock_bug("it queues the second read ahead of the task that the first one wakes")
async def test_task_takes_each_bufferful_of_a_tls_record(tls):
    protocol, peer = await connect(OneAtATime(), Recorder(), "tls", tls)
    peer.transport.write(b"".join(PIECES))
    await until(lambda: protocol.taken)
    await turns(20)
    assert protocol.taken == PIECES
