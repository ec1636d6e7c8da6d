import asyncio
import os
import pty
import tty

import pytest
from support.errors import fail, take_only
from support.protocols import Recorder, assert_same, noise
from support.waiting import turns, until


async def open_pipe(**reader_hooks):
    loop, (read_end, write_end) = asyncio.get_running_loop(), os.pipe()
    reader, writer = Recorder(**reader_hooks), Recorder()
    await loop.connect_read_pipe(lambda: reader, os.fdopen(read_end, "rb", 0))
    await loop.connect_write_pipe(lambda: writer, os.fdopen(write_end, "wb", 0))
    return reader, writer


async def test_pipe_carries_data_with_flow_control():
    reader, writer = await open_pipe()
    reader.transport.pause_reading()
    writer.transport.write(sent := noise(1_000_000))
    writer.transport.write_eof()
    await asyncio.sleep(0.005)
    assert (writer.events, reader.data) == (["made", "pause"], b"")
    reader.transport.resume_reading()
    assert (await writer.ending(), await reader.ending()) == (None, None)
    assert_same(reader.data, sent)
    assert reader.events[-2:] == ["eof", "lost"]


@pytest.mark.parametrize("ending", ["close", "abort"])
async def test_ending_a_write_pipe_sends_or_drops_its_queue_and_closes_the_file(ending):
    reader, writer = await open_pipe()
    assert isinstance(reader.transport, asyncio.ReadTransport)
    assert isinstance(writer.transport, asyncio.WriteTransport)
    files = [end.transport.get_extra_info("pipe") for end in (reader, writer)]
    writer.transport.write(sent := noise(3_000_000))
    getattr(writer.transport, ending)()
    assert (await writer.ending(), await reader.ending()) == (None, None)
    assert_same(reader.data, sent[: len(reader.data)])
    assert (len(reader.data) == len(sent)) == (ending == "close")
    assert [file.closed for file in files] == [True, True]


async def test_idle_write_pipe_ends_quietly_when_the_reader_leaves():
    reader, writer = await open_pipe(data=lambda protocol: protocol.transport.close())
    writer.transport.write(b"enough")
    assert (await reader.ending(), await writer.ending()) == (None, None)
    assert (reader.events, writer.events) == (["made", "data", "lost"], ["made", "lost"])


async def test_failing_read_callback_is_reported_and_the_pipe_stays_open(loop_errors):
    reader, writer = await open_pipe(data=lambda _: fail(KeyError()))
    for count in (1, 2):
        writer.transport.write(b"x")
        await until(lambda count=count: len(reader.data) == count)
        assert isinstance(take_only(loop_errors)["exception"], KeyError)


async def test_terminal_as_a_pipe():
    controller, terminal = pty.openpty()
    tty.setraw(terminal)
    loop = asyncio.get_running_loop()
    _, reader = await loop.connect_read_pipe(Recorder, os.fdopen(controller, "rb", 0))
    os.write(terminal, b"typed")
    await until(lambda: reader.data == b"typed")
    os.close(terminal)
    assert isinstance(await reader.ending(), OSError)


async def open_writer(protocol):
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    await asyncio.get_running_loop().connect_write_pipe(lambda: protocol, os.fdopen(writing, "wb"))
    return reading


async def test_pipe_resumes_its_writer_only_when_nothing_is_left():
    """Programs write to their standard output, drain and exit."""
    left = []
    writer = Recorder(resume=lambda ours: left.append(ours.transport.get_write_buffer_size()))
    reading = await open_writer(writer)
    writer.transport.write(bytes(300_000))
    while not left:
        os.read(reading, 4096)
        await asyncio.sleep(0)
    assert left == [0]


async def test_more_lines_than_one_system_call_takes_leave_at_once():
    writer = Recorder()
    reading = await open_writer(writer)
    lines = [b"%d\n" % number for number in range(3000)]
    writer.transport.writelines(lines)
    assert_same(os.read(reading, 1 << 16), b"".join(lines))


async def test_reader_that_is_removed_in_the_turn_of_its_event_gets_nothing():
    reader, writer = await open_pipe()
    writer.transport.write(b"for someone else")
    await asyncio.sleep(0)
    file = reader.transport.get_extra_info("pipe")
    assert asyncio.get_running_loop().remove_reader(file)
    await turns()
    assert (reader.data, file.read()) == (b"", b"for someone else")
