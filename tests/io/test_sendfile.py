import asyncio
import io
import os
from unittest import mock

import pytest
from support.protocols import Recorder, assert_same, noise
from support.sockets import read_to_eof, tcp_pair
from support.waiting import turns, until

BODY = noise(1_500_000)


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "body").write_bytes(BODY)
    with path.open("rb") as opened:
        yield opened


def sendfile(protocol, *args, **kwargs):
    return asyncio.get_running_loop().sendfile(protocol.transport, *args, **kwargs)


async def test_parts_of_a_file_go_in_order_with_writes(connect, file):
    ours, peer = await connect(Recorder(), Recorder())
    expected = ours.write_until_paused()
    for offset, count in [(0, None), (1000, 10), (1_499_990, 500), (2_000_000, None)]:
        part = BODY[offset:][:count]
        assert await sendfile(ours, file, offset, count) == len(part)
        ours.transport.write(b"|")
        expected += part + b"|"
    assert ours.transport.get_protocol() is ours
    peer.transport.write(b"reads again")
    await until(lambda: ours.data == b"reads again" and len(peer.data) >= len(expected))
    assert_same(peer.data, expected)


@pytest.mark.parametrize("kind", ["tcp", "unix"])
@pytest.mark.parametrize(("offset", "count", "end"), [(0, 10, 10), (1_499_000, None, 1_500_000)])
async def test_small_part_moves_the_position_and_lets_others_run(connect, file, offset, count, end):
    ours, _ = await connect(Recorder(), Recorder())
    ran = []
    asyncio.get_running_loop().call_soon(ran.append, True)
    assert await sendfile(ours, file, offset, count) == end - offset
    assert (file.tell(), ran) == (end, [True])


async def test_empty_file(connect, tmp_path):
    ours, _ = await connect(Recorder(), Recorder())
    (path := tmp_path / "empty").touch()
    with path.open("rb") as empty:
        assert await sendfile(ours, empty) == 0
        assert await sendfile(ours, empty, 0, 5) == 0


@pytest.mark.parametrize("kind", ["tcp"])
async def test_text_file_and_negative_numbers_are_refused(connect, file):
    ours, _ = await connect(Recorder(), Recorder())
    with open(file.name) as text, pytest.raises(ValueError, match="binary mode"):
        await sendfile(ours, text)
    for offset, count in [(-1, None), (0, 0)]:
        with pytest.raises(ValueError, match="integer"):
            await sendfile(ours, file, offset, count)


async def test_the_kernel_sends_it_unless_it_must_be_encrypted(connect, kind, file):
    ours, peer = await connect(Recorder(), Recorder())
    unreadable = mock.Mock(wraps=file, mode="rb", spec=["fileno", "seek", "tell", "mode"])
    if kind == "tls":
        with pytest.raises(RuntimeError, match="fallback is disabled"):
            await sendfile(ours, file, fallback=False)
        return
    assert await sendfile(ours, unreadable, fallback=False) == len(BODY)
    await until(lambda: len(peer.data) >= len(BODY))
    assert_same(peer.data, BODY)
    with pytest.raises(asyncio.SendfileNotAvailableError):
        await sendfile(ours, io.BytesIO(BODY), fallback=False)


@pytest.mark.parametrize("kind", ["tcp", "unix"])
async def test_peer_that_leaves_ends_it_with_an_error(connect, file):
    ours, _ = await connect(Recorder(), Recorder(data=lambda peer: peer.transport.abort()))
    os.truncate(file.name, 20_000_000)
    with pytest.raises(ConnectionError):
        await sendfile(ours, file)
    ours.transport.abort()


async def test_closing_transport_is_refused(connect, file):
    ours, _ = await connect(Recorder(), Recorder())
    ours.transport.close()
    with pytest.raises(RuntimeError, match="Transport is closing"):
        await sendfile(ours, file)


@pytest.mark.parametrize("kind", ["tcp"])
async def test_writes_are_refused_meanwhile_and_allowed_after_a_cancellation(connect, file):
    ours, peer = await connect(Recorder(), Recorder())
    peer.transport.pause_reading()
    sending = asyncio.create_task(sendfile(ours, file))
    await turns()
    with pytest.raises(RuntimeError, match="sendfile is in progress"):
        ours.transport.write(b"intruder")
    sending.cancel()
    await turns()
    ours.transport.write(b"tail")
    ours.transport.close()
    peer.transport.resume_reading()
    await peer.ending()
    assert_same(peer.data, BODY[: len(peer.data) - 4] + b"tail")


@pytest.mark.parametrize("kind", ["tcp"])
@pytest.mark.stock_bug("it goes on refusing writes")
async def test_cancellation_while_earlier_writes_drain(connect, file):
    ours, peer = await connect(Recorder(), Recorder())
    peer.transport.pause_reading()
    ours.transport.write(head := bytes(3 << 20))
    sending = asyncio.create_task(sendfile(ours, file))
    await turns()
    sending.cancel()
    await turns()
    assert ours.transport.is_reading()
    ours.transport.write(b"tail")
    ours.transport.close()
    peer.transport.resume_reading()
    await peer.ending()
    assert_same(peer.data, head + b"tail")


@pytest.mark.parametrize("in_memory", [False, True], ids=["file", "in memory"])
async def test_sock_sendfile(file, in_memory):
    loop, (near, far) = asyncio.get_running_loop(), tcp_pair()
    source = io.BytesIO(BODY) if in_memory else file
    receiving = loop.create_task(read_to_eof(far))
    assert await loop.sock_sendfile(near, source, 5, 1_000_000) == 1_000_000
    assert source.tell() == 1_000_005
    near.close()
    assert_same(await receiving, BODY[5:1_000_005])


@pytest.mark.parametrize("kind", ["tcp", "unix"])
@pytest.mark.parametrize("device", ["/dev/zero", "/dev/urandom"])
async def test_whole_count_is_sent_from_a_device(connect, device):
    ours, peer = await connect(Recorder(), Recorder())
    with open(device, "rb") as source:
        assert await sendfile(ours, source, 0, 2_000_000) == 2_000_000
    ours.transport.close()
    await peer.ending()
    assert len(peer.data) == 2_000_000


@pytest.mark.parametrize("kind", ["tcp"])
async def test_file_that_claims_to_be_empty_is_sent_up_to_the_count(connect):
    ours, peer = await connect(Recorder(), Recorder())
    with open("/proc/version", "rb") as source:
        expected = source.read()
        source.seek(0)
        assert await sendfile(ours, source, 0, 10_000) == len(expected)
    await until(lambda: peer.data == expected)


@pytest.mark.parametrize("kind", ["tcp"])
@pytest.mark.parametrize("where", ["os", "class", "loop"])
async def test_patches_are_honoured(connect, file, where):
    ours, _ = await connect(Recorder(), Recorder())
    owner, name = {
        "os": (os, "sendfile"),
        "class": (asyncio.BaseEventLoop, "sock_sendfile"),
        "loop": (asyncio.get_running_loop(), "sock_sendfile"),
    }[where]
    with mock.patch.object(owner, name, side_effect=KeyError), pytest.raises(KeyError):
        await sendfile(ours, file)


@pytest.mark.parametrize("kind", ["tcp"])
async def test_nothing_is_received_until_it_returns(connect, file):
    ours, peer = await connect(Recorder(), Recorder())
    peer.transport.write(b"next request")
    await asyncio.sleep(0)  # The read is now queued behind this task.
    assert await sendfile(ours, file, 0, 10) == 10
    assert ours.data == b""
    await until(lambda: ours.data == b"next request")
