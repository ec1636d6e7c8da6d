"""Sockets and pipes that outlive their transport: in a duplicate, a child or another transport."""

import asyncio
import os
import socket

from support.protocols import Recorder, attach
from support.sockets import tcp_pair
from support.waiting import turns, until


async def test_duplicate_takes_over_from_a_closed_transport():
    """Database drivers upgrade to TLS this way. The poller treats later rounds differently."""
    for _ in range(3):
        near, far = tcp_pair()
        first = await attach(Recorder(), near)
        await turns()
        duplicate = near.dup()
        first.transport.close()
        await first.ending()
        second = await attach(Recorder(), duplicate)
        far.sendall(b"hello")
        far.close()
        await second.ending()
        assert (first.data, second.data) == (b"", b"hello")


async def test_borrowed_pipe_is_connected_again_before_its_last_transport_has_ended():
    loop, (reading, writing) = asyncio.get_running_loop(), os.pipe()
    transport, _ = await loop.connect_read_pipe(Recorder, os.fdopen(reading, "rb", closefd=False))
    transport.close()
    _, reader = await loop.connect_read_pipe(Recorder, os.fdopen(reading, "rb", closefd=False))
    os.write(writing, b"again")
    await until(lambda: reader.data == b"again")


def test_forked_child_serves_on_the_loop_that_its_parent_prepared(new_loop):
    loop = new_loop()

    def answer(_reader, writer):
        writer.write(b"%d" % os.getpid())
        writer.close()
        loop.stop()

    server = loop.run_until_complete(asyncio.start_server(answer, "127.0.0.1", 0))
    if (child := os.fork()) == 0:
        try:
            loop.run_forever()
        finally:
            os._exit(0)
    with socket.create_connection(server.sockets[0].getsockname()) as client:
        assert int(client.recv(100)) == child
    os.waitpid(child, 0)
