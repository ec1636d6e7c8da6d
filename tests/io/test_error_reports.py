"""Whoever hears of a transport's error does so as if inside the `except` block."""

import asyncio
import os
import resource
import socket
import sys

import pytest
from support.errors import fail
from support.protocols import Recorder, connect
from support.sockets import reset_on_close, tcp_pair
from support.waiting import until


class Witness(asyncio.DatagramProtocol):
    def __init__(self):
        self.seen = []
        asyncio.get_running_loop().set_exception_handler(self.handle)

    def handle(self, loop, context):
        self.message = context["message"]
        self.error_received(context["exception"])

    def error_received(self, error):
        self.seen.append((error, sys.exception(), error.__traceback__))

    async def hears_of(self, kind):
        await until(lambda: self.seen)
        reported, current, traceback = self.seen[0]
        assert isinstance(reported, kind) and current is reported and traceback is not None
        assert sys.exception() is None


@pytest.mark.parametrize("callback", ["made", "data", "eof", "pause", "resume", "lost"])
async def test_failing_callback(callback):
    witness = Witness()
    ours, peer = await connect(Recorder(**{callback: lambda _: fail(KeyError())}), Recorder())
    ours.write_until_paused()
    await until(lambda: "resume" in ours.events)
    peer.transport.write(b"x")
    peer.transport.write_eof()
    await witness.hears_of(KeyError)


async def test_datagram_that_cannot_be_sent():
    transport, witness = await asyncio.get_running_loop().create_datagram_endpoint(
        Witness, local_addr=("127.0.0.1", 0)
    )
    transport.sendto(bytes(70_000), transport.get_extra_info("sockname"))
    await witness.hears_of(OSError)


async def test_read_error_of_a_pipe():
    witness, (near, far) = Witness(), tcp_pair()
    _, reader = await asyncio.get_running_loop().connect_read_pipe(Recorder, near)
    reset_on_close(far)
    far.close()
    await witness.hears_of(ConnectionResetError)
    assert witness.message == "Fatal read error on pipe transport"
    assert await reader.ending() is witness.seen[0][0]


async def test_accept_with_no_descriptor_free():
    witness = Witness()
    server = await asyncio.get_running_loop().create_server(Recorder, "127.0.0.1", 0, backlog=1)
    client = socket.create_connection(server.sockets[0].getsockname())
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    os.close(lowest_free := os.dup(client.fileno()))
    resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free, limits[1]))
    try:
        await witness.hears_of(OSError)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
