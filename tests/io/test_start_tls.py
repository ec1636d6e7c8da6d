import asyncio
import socket
import ssl
import sys
from asyncio import sslproto

import pytest
from support import protocols
from support.protocols import Recorder, assert_same, attach, noise
from support.sockets import tcp_pair
from support.waiting import turns, until

INNER_ABORT_FAILS = pytest.mark.stock_bug(
    "aborting TLS inside TLS raises TypeError",
    good_from="3.11.17 3.12.15",
    when=lambda kind: "tls" in kind,
)


async def start_tls(protocol, context, **options):
    loop = asyncio.get_running_loop()
    protocol.transport = await loop.start_tls(protocol.transport, protocol, context, **options)


async def upgrade(client, served, tls):
    await asyncio.gather(
        start_tls(client, tls.client, server_hostname="localhost"),
        start_tls(served, tls.server, server_side=True),
    )


async def test_upgrade_of_any_stream_including_tls(connect, recorder, tls):
    client, served = await connect(recorder(), recorder())
    client.transport.write(b"STARTTLS")
    await until(lambda: served.data == b"STARTTLS")
    before = client.transport.get_extra_info("ssl_object")
    await upgrade(client, served, tls)
    assert client.transport.get_extra_info("ssl_object") not in (None, before)
    assert client.transport.get_extra_info("peername") == served.transport.get_extra_info(
        "sockname"
    )
    assert client.transport.get_protocol() is client
    client.transport.write(request := noise(1_000_000))
    await until(lambda: len(served.data) >= len(request) + 8)
    served.transport.write(reply := noise(900_000))
    served.transport.close()
    assert await asyncio.gather(client.ending(), served.ending()) == [None, None]
    assert_same(served.data, b"STARTTLS" + request)
    assert_same(client.data, reply)


async def test_flow_control_after_an_upgrade(connect, tls):
    client, served = await connect(Recorder(), Recorder())
    await upgrade(client, served, tls)
    served.transport.pause_reading()
    client.transport.set_write_buffer_limits(1 << 16)
    sent = await client.write_until_stuck()
    served.transport.resume_reading()
    await until(lambda: len(served.data) >= len(sent))
    assert_same(served.data, sent)
    assert client.events[-1] == "resume"


async def test_ending_the_old_transport_ends_the_new_one(connect, tls):
    client, served = await connect(Recorder(), Recorder())
    old = client.transport
    await upgrade(client, served, tls)
    old.abort()
    assert await client.ending() is None
    await served.ending()
    assert client.transport.is_closing()


async def test_plain_bytes_that_are_still_queued_go_first(tls):
    loop, (near, far) = asyncio.get_running_loop(), tcp_pair()
    client = await attach(Recorder(), near)
    client.transport.set_write_buffer_limits(1 << 30)
    client.transport.write(sent := noise(1_000_000))
    upgrading = loop.create_task(start_tls(client, tls.client, server_hostname="localhost"))
    received = b""
    while len(received) < len(sent):
        received += await loop.sock_recv(far, len(sent) - len(received))
    assert_same(received, sent)
    _, served = await loop.connect_accepted_socket(Recorder, far, ssl=tls.server)
    await upgrading
    client.transport.write(b"secret")
    await until(lambda: served.data == b"secret")


async def test_plain_bytes_that_were_not_read_yet_never_pass_as_protected(tls):
    near, far = tcp_pair()
    served = await attach(Recorder(), near)
    served.transport.pause_reading()
    far.send(b"injected before the handshake")
    await turns()
    with pytest.raises(ssl.SSLError):
        await start_tls(served, tls.server, server_side=True)
    assert served.data == b""
    assert served.transport.is_closing()


@INNER_ABORT_FAILS
async def test_wrong_name_is_refused(connect, tls):
    client, served = await connect(Recorder(), Recorder())
    outcomes = await asyncio.gather(
        start_tls(client, tls.client, server_hostname="other.test"),
        start_tls(served, tls.server, server_side=True),
        return_exceptions=True,
    )
    assert isinstance(outcomes[0], ssl.SSLCertVerificationError)
    assert isinstance(outcomes[1], OSError)
    assert client.transport.is_closing()


@pytest.mark.parametrize("trouble", ["timeout", "cancel"])
@INNER_ABORT_FAILS
async def test_abandoned_upgrade_closes_the_connection(connect, tls, trouble):
    client, served = await connect(Recorder(), Recorder())
    seconds = 0.01 if trouble == "timeout" else None
    upgrading = asyncio.create_task(
        start_tls(served, tls.server, server_side=True, ssl_handshake_timeout=seconds)
    )
    if trouble == "cancel":
        await turns()
        upgrading.cancel()
    await asyncio.wait([upgrading], timeout=2)
    with pytest.raises(ConnectionAbortedError if seconds else asyncio.CancelledError):
        upgrading.result()
    assert await client.ending() is None


async def test_bad_arguments(tls):
    loop, (near, _far) = asyncio.get_running_loop(), tcp_pair()
    ours = await attach(Recorder(), near)
    with pytest.raises(TypeError, match=r"sslcontext is expected to be an instance of ssl\.SSLC"):
        await start_tls(ours, True)
    with pytest.raises(TypeError, match=r"is not supported by start_tls\(\)"):
        await loop.start_tls(asyncio.Transport(), ours, tls.client)
    with pytest.raises(ValueError, match="ssl_handshake_timeout should be a positive number"):
        await start_tls(ours, tls.client, server_hostname="localhost", ssl_handshake_timeout=0)
    assert (ours.transport.get_protocol(), ours.transport.is_reading()) == (ours, True)


async def test_streams_upgrade_twice(tls):
    async def serve(reader, writer):
        for _ in range(2):
            writer.write(await reader.readline())
            await writer.start_tls(tls.server)
        writer.write(await reader.readline())
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
    for line in (b"plain\n", b"one layer\n"):
        writer.write(line)
        assert await reader.readline() == line
        await writer.start_tls(tls.client, server_hostname="localhost")
    writer.write(b"two layers\n")
    assert await reader.read() == b"two layers\n"
    writer.close()


@pytest.mark.skipif(sys.version_info < (3, 13), reason="asyncio fixed this in late 3.13.x")
@pytest.mark.stock_bug("those bytes are lost", good_from="3.13.16")
async def test_start_tls_uses_bytes_the_stream_already_read(tls):
    near, far = tcp_pair()
    loop = asyncio.get_running_loop()
    served = loop.create_future()
    protocol = asyncio.StreamReaderProtocol(
        asyncio.StreamReader(), lambda *streams: served.set_result(streams)
    )
    await loop.connect_accepted_socket(lambda: protocol, far)
    reader, writer = await served
    near.send(b"preamble\n")
    client = loop.create_task(
        asyncio.open_connection(sock=near, ssl=tls.client, server_hostname="localhost")
    )
    await until(lambda: len(reader._buffer) > len(b"preamble\n"))  # the hello is in too
    assert await reader.readline() == b"preamble\n"
    await writer.start_tls(tls.server, ssl_handshake_timeout=1)
    client_reader, client_writer = await client
    writer.write(b"secured\n")
    assert await client_reader.readline() == b"secured\n"
    writer.transport.abort()
    client_writer.transport.abort()


async def open_streams():
    near, far = tcp_pair()
    return *await asyncio.open_connection(sock=near), far


async def test_refused_handshake_reaches_the_reader_and_wait_closed(tls):
    reader, writer, far = await open_streams()
    upgrading = asyncio.create_task(writer.start_tls(tls.client, server_hostname="localhost"))
    await asyncio.get_running_loop().sock_recv(far, 1 << 16)
    far.sendall(b"554 this is no TLS record\r\n")
    for waiting in (upgrading, reader.read(), writer.wait_closed()):
        with pytest.raises(ssl.SSLError):
            await waiting


@pytest.mark.stock_bug("it never tells the protocol of a handshake that timed out")
async def test_handshake_that_times_out_reaches_wait_closed(tls):
    _reader, writer, _far = await open_streams()
    with pytest.raises(ConnectionAbortedError):
        await writer.start_tls(tls.client, server_hostname="localhost", ssl_handshake_timeout=0.01)
    closed = asyncio.create_task(writer.wait_closed())
    await turns()
    assert closed.done()
    assert isinstance(closed.exception(), ConnectionAbortedError)


async def test_upgrade_after_the_end_of_file_fails_at_once(tls):
    reader, writer, far = await open_streams()
    far.shutdown(socket.SHUT_WR)
    assert await reader.read() == b""
    with pytest.raises(ConnectionResetError):
        await writer.start_tls(tls.client, server_hostname="localhost")


async def test_upgrade_by_hand_with_asyncios_own_tls_protocol(tls):
    """Mail servers such as aiosmtpd predate start_tls(), and still do this."""
    loop = asyncio.get_running_loop()
    client, served = await protocols.connect(Recorder(), Recorder())
    handshakes = []
    for protocol, context, name in [(client, tls.client, "localhost"), (served, tls.server, None)]:
        handshakes.append(loop.create_future())
        layer = sslproto.SSLProtocol(loop, protocol, context, handshakes[-1], not name, name)
        protocol.transport.set_protocol(layer)
        layer.connection_made(protocol.transport)
    await asyncio.gather(*handshakes)
    client.transport.write(b"secret")
    client.transport.close()
    assert await served.lost is None
    assert served.data == b"secret"


async def test_upgrade_of_a_transport_that_is_aborted_meanwhile_gives_none(tls):
    loop, (near, _far) = asyncio.get_running_loop(), tcp_pair()
    transport, ours = await loop.create_connection(Recorder, sock=near)
    upgrade = loop.start_tls(transport, ours, tls.client, server_hostname="localhost")
    upgrading = asyncio.create_task(upgrade)
    await turns()
    transport.abort()
    assert await upgrading is None
