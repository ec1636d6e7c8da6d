import asyncio
from unittest import mock

import pytest
from support.errors import take_only
from support.protocols import CHUNK, Recorder, assert_same, connect, noise
from support.waiting import turns, until


@pytest.fixture
def open_streams(connect):
    """``await open_streams()`` gives a reader, a writer and the protocol at the other end."""

    async def open_(reader=None, protocol_class=asyncio.StreamReaderProtocol):
        reader, streams = reader or asyncio.StreamReader(), []
        protocol = protocol_class(reader, lambda *pair: streams.extend(pair))
        peer, _ = await connect(Recorder(), protocol)
        await turns(3)
        return *streams, peer

    return open_


async def test_every_way_to_read_with_data_that_trickles_in(open_streams):
    reader, _writer, peer = await open_streams()

    async def trickle():
        for byte in b"line\nexactuntil--a\nb\nrest":
            peer.transport.write(bytes([byte]))
            await turns(2)
        peer.transport.close()

    sending = asyncio.create_task(trickle())
    assert await reader.readline() == b"line\n"
    assert await reader.readexactly(5) == b"exact"
    assert await reader.readuntil(b"--") == b"until--"
    assert [line async for line in reader] == [b"a\n", b"b\n", b"rest"]
    assert (await reader.read(), reader.at_eof()) == (b"", True)
    await sending


async def test_read_larger_than_the_limit(open_streams):
    reader, _writer, peer = await open_streams(asyncio.StreamReader(limit=1000))
    peer.transport.write(sent := noise(1_500_000))
    peer.transport.close()
    assert_same(await reader.readexactly(1_000_000) + await reader.read(), sent)


async def test_line_beyond_the_limit_and_early_end(open_streams):
    reader, _writer, peer = await open_streams(asyncio.StreamReader(limit=10))
    peer.transport.write(b"x" * 50)
    with pytest.raises(asyncio.LimitOverrunError):
        await reader.readuntil(b"\n")
    peer.transport.close()
    with pytest.raises(asyncio.IncompleteReadError) as caught:
        await reader.readexactly(51)
    assert caught.value.partial == b"x" * 50


async def test_unread_stream_pauses_its_transport(open_streams):
    reader, writer, peer = await open_streams()
    peer.transport.write(sent := noise(3_000_000))
    await until(lambda: not writer.transport.is_reading())
    await turns(50)
    assert len(reader._buffer) < 1_000_000
    assert_same(await reader.readexactly(len(sent)), sent)


async def test_drain_waits_for_the_peer(open_streams):
    _reader, writer, peer = await open_streams()

    async def produce():
        for _ in range(64):
            writer.write(CHUNK)
            await writer.drain()
        writer.close()
        await writer.wait_closed()

    peer.transport.pause_reading()
    producing = asyncio.create_task(produce())
    await turns(100)
    assert not producing.done()
    peer.transport.resume_reading()
    await asyncio.gather(producing, peer.ending())
    assert_same(peer.data, CHUNK * 64)


async def test_cancelled_read_loses_nothing(open_streams):
    reader, _writer, peer = await open_streams()
    for turns_before_cancelling in range(4):
        reading = asyncio.create_task(reader.readline())
        await turns()
        peer.transport.write(b"kept\n")
        await turns(turns_before_cancelling)
        assert await (reader.readline() if await cancelled(reading) else reading) == b"kept\n"


async def cancelled(task):
    task.cancel()
    await asyncio.wait([task])
    return task.cancelled()


async def test_reset_reaches_the_reader_and_the_writer(open_streams):
    reader, writer, peer = await open_streams()
    writer.write(b"left unread, so that the close is a reset")
    peer.transport.abort()
    for wait in (reader.read, writer.drain, writer.wait_closed):
        with pytest.raises(ConnectionResetError):
            await wait()


async def test_subclasses_of_the_reader_and_the_protocol_are_honoured(open_streams):
    class Shouting(asyncio.StreamReader):
        def feed_data(self, data):
            super().feed_data(data.upper())

    class Doubling(asyncio.StreamReaderProtocol):
        def data_received(self, data):
            super().data_received(data * 2)

    for options, expected in [
        ({"reader": Shouting()}, b"A"),
        ({"protocol_class": Doubling}, b"aa"),
    ]:
        reader, _writer, peer = await open_streams(**options)
        peer.transport.write(b"a")
        assert await reader.read(10) == expected


@pytest.mark.parametrize("patched", ["reader", "protocol", "reader class", "protocol class"])
async def test_patches_on_a_live_stream_are_honoured(open_streams, patched):
    reader, writer, peer = await open_streams()
    peer.transport.write(b"before")
    assert await reader.read(10) == b"before"
    target = reader if "reader" in patched else writer.transport.get_protocol()
    name = "feed_data" if "reader" in patched else "data_received"
    with mock.patch.object(type(target) if "class" in patched else target, name) as spy:
        peer.transport.write(b"during")
        await until(lambda: spy.called)
    spy.assert_called_once_with(b"during")
    peer.transport.write(b"after")
    assert await reader.read(10) == b"after"


async def test_data_after_a_feed_eof_by_hand_is_an_error(open_streams, loop_errors):
    reader, _writer, peer = await open_streams()
    reader.feed_eof()
    peer.transport.write(b"late")
    await peer.ending()
    assert str(take_only(loop_errors)["exception"]) == "feed_data after feed_eof"


async def test_server_with_many_clients(kind, tls, short_dir):
    async def shout(reader, writer):
        async for line in reader:
            writer.write(line.upper())
            await writer.drain()
        writer.close()

    async def talk(number):
        if kind == "unix":
            reader, writer = await asyncio.open_unix_connection(address)
        else:
            reader, writer = await asyncio.open_connection(*address, ssl=secure and tls.client)
        for count in range(10):
            writer.write(b"client %d line %d\n" % (number, count))
            assert await reader.readline() == b"CLIENT %d LINE %d\n" % (number, count)
        writer.close()
        await writer.wait_closed()

    secure = kind == "tls" or None
    if kind == "unix":
        server = await asyncio.start_unix_server(shout, f"{short_dir}/s")
    else:
        server = await asyncio.start_server(shout, "127.0.0.1", 0, ssl=secure and tls.server)
    address = server.sockets[0].getsockname()
    async with server:
        await asyncio.gather(*map(talk, range(20)))
        await until(lambda: len(asyncio.all_tasks()) == 1)


@pytest.mark.parametrize("limit", [1000, 2**16, 2**22])
async def test_large_reads_of_changing_sizes_arrive_whole(open_streams, limit):
    reader, _writer, peer = await open_streams(asyncio.StreamReader(limit))
    sizes = [20_000, 20_000, 20_001, 19_999, 1, 100_000, 16_384, 400_000, 2, 50_000]
    for kept in (0, 7):  # bytes left in the buffer before each read
        for size in sizes:
            peer.transport.write(data := noise(size + kept))
            assert_same(await reader.readexactly(size), data[:size])
            peer.transport.write(data)
            await turns(3)
            assert_same(await reader.readexactly(size + 2 * kept), data[size:] + data)
    peer.transport.close()
    assert await reader.read() == b""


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
