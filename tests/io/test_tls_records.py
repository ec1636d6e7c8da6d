"""A TLS stream that arrives in pieces, is cut short or is tampered with."""

import asyncio
import socket
import ssl
from unittest import mock

import nest_asyncio2
import pytest
from support.protocols import Recorder, assert_same, connect, noise
from support.tls_peer import serve_hand_driven_client
from support.waiting import turns, until

pytestmark = [
    pytest.mark.usefixtures("kind"),
    pytest.mark.parametrize("kind", ["tls", "tls overridden"], indirect=True),
]


async def test_data_in_the_packet_that_ends_the_handshake(tls, recorder):
    await serve_hand_driven_client(served := recorder(), tls, first_data=b"early")
    await until(lambda: served.data == b"early")
    assert served.events == ["made", "data"]


async def test_records_that_arrive_a_byte_at_a_time(tls, recorder):
    client = await serve_hand_driven_client(served := recorder(), tls)
    for byte in client.records(b"one") + client.records(b"two"):
        client.sock.send(bytes([byte]))
        await turns(2)
    await until(lambda: served.data == b"onetwo")
    assert served.events == ["made", "data", "data"]


async def test_many_records_and_the_goodbye_in_one_packet(tls, recorder):
    client = await serve_hand_driven_client(served := recorder(), tls)
    pieces = [noise(size) for size in range(1, 300)]
    for piece in pieces:
        client.tls.write(piece)
    assert await client.complete(client.tls.unwrap) is None
    assert await served.ending() is None
    assert served.events[-2] == "eof"
    assert_same(served.data, b"".join(pieces))


@pytest.mark.parametrize("cut", [0, 3, 10], ids=["between records", "in a header", "in a body"])
async def test_truncated_stream_ends_after_its_whole_records(tls, recorder, cut):
    client = await serve_hand_driven_client(served := recorder(), tls)
    client.sock.send(client.records(b"whole") + client.records(b"cut short")[:cut])
    client.sock.shutdown(socket.SHUT_WR)
    assert await served.ending() is None
    assert (served.events, served.data) == (["made", "data", "eof", "lost"], b"whole")


@pytest.mark.parametrize("fault", ["altered", "replayed", "plain"])
async def test_forged_record_ends_the_connection_undelivered(tls, recorder, fault):
    client = await serve_hand_driven_client(served := recorder(), tls)
    client.sock.send(first := client.records(b"genuine"))
    await until(lambda: served.data)
    second = client.records(b"forged")
    forgeries = {
        "altered": second[:-1] + bytes([second[-1] ^ 1]),
        "replayed": first,
        "plain": b"plain text",
    }
    client.sock.send(forgeries[fault])
    assert isinstance(await served.ending(), ssl.SSLError)
    assert (served.events, served.data) == (["made", "data", "lost"], b"genuine")


async def test_read_buffer_limits(tls):
    ours, _ = await connect(Recorder(), Recorder(), "tls", tls)
    await turns()
    assert ours.transport.get_read_buffer_limits() == (64 << 10, 256 << 10)
    ours.transport.set_read_buffer_limits(high=4000)
    assert ours.transport.get_read_buffer_limits() == (1000, 4000)
    assert ours.transport.get_read_buffer_size() == 0


@pytest.mark.parametrize("size", [50_000, 3_000_000])
async def test_records_of_one_write_leave_at_once_in_one_call(tls, size):
    await serve_hand_driven_client(served := Recorder(), tls)
    with mock.patch.object(socket.socket, "send", side_effect=len) as send:
        served.transport.write(bytes(size))
    assert send.call_count == 1
    assert len(send.call_args.args[0]) > size


@pytest.mark.stock_bug("python/cpython#98078", good_from="3.16.0")
async def test_sender_of_a_bad_record_is_told(tls):
    client = await serve_hand_driven_client(Recorder(), tls)
    record = client.records(b"altered")
    client.sock.send(record[:-1] + bytes([record[-1] ^ 1]))
    with pytest.raises(ssl.SSLError, match="ALERT_BAD_RECORD_MAC"):
        await client.complete(client.tls.read)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # nest_asyncio uses policies.
def test_protocol_that_runs_the_loop_again_gets_every_byte_in_order(new_loop, tls, recorder):
    """Meanwhile its own connection and another receive more, into the loop's shared buffers."""

    def run_nested(_):
        del ours.hooks["data"]
        peer.transport.write(sent[50_000:])
        stranger.transport.write(bytes(100_000))
        loop.run_until_complete(until(lambda: len(other.data) == 100_000))

    def run(coroutine):
        return loop.run_until_complete(coroutine)

    async def pair():
        return await connect(recorder(), Recorder(), "tls", tls)

    asyncio.set_event_loop(loop := new_loop())
    nest_asyncio2.apply(loop)
    (ours, peer), (other, stranger), sent = run(pair()), run(pair()), noise(150_000)
    ours.hooks["data"] = run_nested
    peer.transport.write(sent[:50_000])
    run(until(lambda: len(ours.data) >= len(sent)))
    assert_same(ours.data, sent)
