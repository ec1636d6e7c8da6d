"""Streams whose start_tls() goes wrong: whoever waits on them has to hear of it."""

import asyncio
import socket
import ssl
from asyncio import sslproto

import pytest
from support.protocols import Recorder, connect
from support.sockets import tcp_pair
from support.waiting import turns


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
    client, served = await connect(Recorder(), Recorder())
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
