"""What a program may assume once write() or drain() has returned."""

import asyncio
import os

from support.protocols import Recorder, assert_same, connect, noise
from support.waiting import until


async def test_one_large_tls_write_does_not_pause_the_writer(tls):
    """A client that drains before it reads would deadlock with a peer that echoes."""
    client, served = await connect(Recorder(), Recorder(), "tls", tls)
    data = noise(2 << 20)
    client.transport.write(data)
    assert client.events == ["made"]
    client.transport.write(data)
    assert client.events == ["made", "pause"]
    await until(lambda: len(served.data) >= 2 * len(data))
    assert_same(served.data, data * 2)
    assert client.events == ["made", "pause", "resume"]


async def open_pipe(protocol):
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    await asyncio.get_running_loop().connect_write_pipe(lambda: protocol, os.fdopen(writing, "wb"))
    return reading


async def test_pipe_resumes_its_writer_only_when_nothing_is_left():
    """Programs write to their standard output, drain and exit."""
    left = []
    writer = Recorder(resume=lambda ours: left.append(ours.transport.get_write_buffer_size()))
    reading = await open_pipe(writer)
    writer.transport.write(bytes(300_000))
    while not left:
        os.read(reading, 4096)
        await asyncio.sleep(0)
    assert left == [0]


async def test_more_lines_than_one_system_call_takes_leave_at_once():
    writer = Recorder()
    reading = await open_pipe(writer)
    lines = [b"%d\n" % number for number in range(3000)]
    writer.transport.writelines(lines)
    assert_same(os.read(reading, 1 << 16), b"".join(lines))
