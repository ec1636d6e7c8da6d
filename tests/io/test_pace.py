"""Events come at asyncio's pace, so protocols that keep up there keep up here."""

import asyncio
import collections
import socket

import pytest
from support.protocols import Recorder, attach
from support.sockets import unix_pair
from support.waiting import turns


class OneAtATime(asyncio.DatagramProtocol):
    """Drops whatever comes while nobody waits, as dnspython's protocol does."""

    def __init__(self):
        self.taken = []
        self.waiter = asyncio.get_running_loop().create_future()
        self.taking = asyncio.create_task(self.take())

    async def take(self):
        while True:
            self.taken.append(await self.waiter)
            self.waiter = asyncio.get_running_loop().create_future()

    def datagram_received(self, data, address):
        if not self.waiter.done():
            self.waiter.set_result(data)


PIECES = [b"aaaa", b"bbbb", b"cccc", b"dddd"]


async def test_task_takes_each_datagram_of_a_burst():
    near, far = socket.socketpair(type=socket.SOCK_DGRAM)
    _, protocol = await asyncio.get_running_loop().create_datagram_endpoint(OneAtATime, sock=near)
    for piece in PIECES:
        far.send(piece)
    await turns(20)
    assert protocol.taken == PIECES


async def test_burst_does_not_overrun_a_reader_that_takes_one_datagram_a_turn():
    """The shape of anyio's UDP socket: a bounded backlog, and a checkpoint in each receive."""
    backlog, taken = collections.deque(maxlen=2), []

    class Inbox(asyncio.DatagramProtocol):
        def datagram_received(self, data, address):
            backlog.append(data)

    loop = asyncio.get_running_loop()
    transport, _ = await loop.create_datagram_endpoint(Inbox, local_addr=("127.0.0.1", 0))
    sent = [b"%d" % number for number in range(100)]
    for packet in sent:
        transport.sendto(packet, transport.get_extra_info("sockname"))
    for _ in range(len(sent) + 10):
        await asyncio.sleep(0)
        if backlog:
            taken.append(backlog.popleft())
    assert taken == sent


@pytest.mark.parametrize("kind", ["socket", "pipe"])
@pytest.mark.parametrize("max_size", [1000, 300_000])
async def test_one_read_a_turn_takes_up_to_max_size(kind, max_size):
    loop, reader = asyncio.get_running_loop(), Recorder()
    near, far = unix_pair()
    far.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
    if kind == "pipe":
        await loop.connect_read_pipe(lambda: reader, near)
    else:
        await attach(reader, near)
    reader.transport.max_size = max_size
    assert far.send(bytes(350_000)) == 350_000
    while not reader.data:
        await asyncio.sleep(0)
    assert len(reader.data) == max_size
    await asyncio.sleep(0)
    assert len(reader.data) == min(2 * max_size, 350_000)
