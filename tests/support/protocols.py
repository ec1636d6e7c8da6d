"""Protocols that record their calls, and connections between them."""

import asyncio
import random
import re

from support.sockets import tcp_pair, unix_pair

CHUNK = bytes(1 << 16)


def noise(size):
    """Bytes in which a piece that is lost, repeated or misplaced shows."""
    return random.Random(size).randbytes(size)


def assert_same(received, sent):
    """Compare large data without printing it."""
    assert len(received) == len(sent)
    intact = received == sent
    assert intact


class Recording:
    """Notes each callback in ``events``, then calls the hook of that name with the protocol."""

    def __init__(self, **hooks):
        self.hooks, self.events, self.data = hooks, [], bytearray()
        self.transport = None
        self.lost = asyncio.get_running_loop().create_future()

    def note(self, event):
        self.events.append(event)
        return self.hooks[event](self) if event in self.hooks else None

    def connection_made(self, transport):
        self.transport = transport
        self.note("made")

    def eof_received(self):
        return self.note("eof")

    def pause_writing(self):
        self.note("pause")

    def resume_writing(self):
        self.note("resume")

    def connection_lost(self, error):
        self.lost.set_result(error)
        self.note("lost")

    async def ending(self):
        """Wait for connection_lost, check the order of all calls and return its argument."""
        error = await self.lost
        for _ in range(3):
            await asyncio.sleep(0)
        calls = " ".join(event for event in self.events if event not in ("pause", "resume"))
        assert re.fullmatch("(made )?(data )*(eof )?lost", calls)
        assert self.events[-1] == "lost"
        return error

    def write_until_paused(self):
        """Write without letting the peer read; return what was written."""
        written, pauses = 0, self.events.count("pause")
        while self.events.count("pause") == pauses:
            assert written < 16 << 20, "pause_writing was never called"
            self.transport.write(CHUNK)
            written += len(CHUNK)
        return bytes(written)

    async def write_until_stuck(self):
        """Write whenever allowed until a peer that does not read takes no more."""
        written, idle_turns = 0, 0
        while idle_turns < 20:
            assert written < 4 << 20, "the peer takes in whatever comes"
            if self.events[-1] == "pause":
                idle_turns += 1
            else:
                written, idle_turns = written + len(self.write_until_paused()), 0
            await asyncio.sleep(0)
        return bytes(written)


class Recorder(Recording, asyncio.Protocol):
    def data_received(self, data):
        assert type(data) is bytes and data
        self.data += data
        self.note("data")


class BufferedRecorder(Recording, asyncio.BufferedProtocol):
    size = 20_000

    def get_buffer(self, size_hint):
        self.buffer = memoryview(bytearray(self.size))
        return self.buffer

    def buffer_updated(self, count):
        assert 0 < count <= self.size
        self.data += self.buffer[:count]
        self.note("data")


class Echo(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.transport.write(data)


async def connect(client, server, kind="tcp", tls=None):
    """Join two protocols by "tcp", "unix" or "tls" and return them."""
    loop = asyncio.get_running_loop()
    near, far = unix_pair() if kind == "unix" else tcp_pair()
    client_options = {"ssl": tls.client, "server_hostname": "localhost"} if kind == "tls" else {}
    server_options = {"ssl": tls.server} if kind == "tls" else {}
    await asyncio.gather(
        loop.create_connection(lambda: client, sock=near, **client_options),
        loop.connect_accepted_socket(lambda: server, far, **server_options),
    )
    return client, server


async def attach(protocol, sock):
    await asyncio.get_running_loop().create_connection(lambda: protocol, sock=sock)
    return protocol
