"""Other threads run while a system call of the loop's waits. Here it waits for one of them."""

import asyncio
import fcntl
import os
import socket
import struct
import threading

from support.protocols import Recorder, assert_same, noise


async def test_close_of_a_lingering_connection():
    """With the GIL held, it would wait for longer than the test may take."""
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 600))
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 200_000)
    lost = threading.Event()

    def reply(protocol):
        protocol.transport.write(bytes(100_000))
        protocol.transport.close()

    def fetch():
        with socket.socket() as sock:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            sock.connect(listener.getsockname())
            lost.wait()
            return len(sock.makefile("rb").read())

    loop = asyncio.get_running_loop()
    await loop.create_server(lambda: Recorder(made=reply, lost=lambda _: lost.set()), sock=listener)
    assert await asyncio.to_thread(fetch) == 100_000


async def test_write_to_a_pipe_that_blocks_again():
    loop, (reading, writing) = asyncio.get_running_loop(), os.pipe()
    transport, _ = await loop.connect_write_pipe(Recorder, os.fdopen(writing, "wb", 0))
    os.set_blocking(writing, True)
    received = loop.run_in_executor(None, os.fdopen(reading, "rb").read)
    transport.write(sent := noise(4 * fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
    transport.close()
    assert_same(await received, sent)


async def test_read_from_a_pipe_that_blocks_again():
    """Another reader takes the byte between the poll and the read."""
    loop, (reading, writing) = asyncio.get_running_loop(), os.pipe()
    _, reader = await loop.connect_read_pipe(Recorder, os.fdopen(reading, "rb", 0))
    os.set_blocking(reading, True)
    os.write(writing, b"1")
    await asyncio.sleep(0)
    os.read(reading, 1)
    threading.Timer(0.01, os.write, (writing, b"2")).start()
    await asyncio.sleep(0)
    assert reader.data == b"2"


async def test_accept_on_a_socket_that_blocks_again():
    """Another worker takes the connection between the poll and the accept."""
    listener, made = socket.create_server(("127.0.0.1", 0)), asyncio.Queue()
    address, loop = listener.getsockname(), asyncio.get_running_loop()
    await loop.create_server(lambda: Recorder(made=made.put_nowait), sock=listener, backlog=1)
    listener.setblocking(True)

    def connect_twice():
        with socket.create_connection(address):
            listener.setblocking(False)
            socket.create_connection(address).close()

    with socket.create_connection(address):
        await asyncio.sleep(0)
        listener.accept()[0].close()
        threading.Timer(0.01, connect_twice).start()
        assert await (await made.get()).ending() is None
