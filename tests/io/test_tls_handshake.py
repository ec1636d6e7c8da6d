"""Verification is exactly the context's, and its features all work."""

import asyncio
import datetime
import socket
import ssl

import pytest
import trustme
import truststore
from support.protocols import Echo, Recorder, connect
from support.sockets import read_to_eof, tcp_pair
from support.waiting import turns, until


async def dial(server_context, client_context, name="localhost", served=None):
    """Connect to a new server and return the client's protocol."""
    loop, client = asyncio.get_running_loop(), Recorder()
    server = await loop.create_server(lambda: served or Echo(), "127.0.0.1", 0, ssl=server_context)
    address = server.sockets[0].getsockname()
    await loop.create_connection(lambda: client, *address, ssl=client_context, server_hostname=name)
    return client


async def assert_echoes(client):
    client.transport.write(b"ping")
    await until(lambda: client.data == b"ping")


def ssl_object(protocol):
    return protocol.transport.get_extra_info("ssl_object")


@pytest.fixture(params=[ssl.SSLContext, truststore.SSLContext], ids=["ssl", "truststore"])
def client_context(request, tls):
    return tls.new_client(request.param)


@pytest.mark.parametrize("name", ["localhost", "127.0.0.1"])
async def test_good_certificate_is_accepted(tls, client_context, name):
    await assert_echoes(await dial(tls.server, client_context, name))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("wrong name", "Hostname mismatch"),
        ("expired", "certificate has expired"),
        ("unknown authority", "unable to get local issuer certificate"),
    ],
)
async def test_bad_certificate_is_refused(tls, client_context, fault, message):
    long_ago = datetime.datetime(2001, 1, 1, tzinfo=datetime.UTC)
    leaf = {
        "wrong name": lambda: tls.authority.issue_cert("other.test"),
        "expired": lambda: tls.authority.issue_cert("localhost", not_after=long_ago),
        "unknown authority": lambda: trustme.CA().issue_cert("localhost"),
    }[fault]()
    served = Recorder()
    with pytest.raises(ssl.SSLCertVerificationError, match=message):
        await dial(tls.new_server(leaf), client_context, served=served)
    await turns()
    assert served.events == []


async def test_default_context_verifies(tls):
    with pytest.raises(ssl.SSLCertVerificationError):
        await dial(tls.server, True)


async def test_context_that_asks_for_no_verification_gets_none(tls):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    await assert_echoes(await dial(tls.server, context, "other.test"))


@pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])
async def test_extra_info_describes_the_real_session(tls, version):
    context = tls.new_client()
    context.maximum_version = ssl.TLSVersion[version]
    client = await dial(tls.server, context)
    await assert_echoes(client)
    info, session = client.transport.get_extra_info, ssl_object(client)
    assert type(session) is ssl.SSLObject
    assert session.version() == version.replace("_", ".")
    assert (session.server_hostname, session.server_side) == ("localhost", False)
    assert info("sslcontext") is session.context is context
    assert (info("cipher"), info("compression", "missing")) == (session.cipher(), None)
    assert info("peercert") == session.getpeercert()
    assert ("DNS", "localhost") in info("peercert")["subjectAltName"]


async def test_alpn(tls):
    server_context, client_context, served = tls.new_server(), tls.new_client(), Recorder()
    server_context.set_alpn_protocols(["h2", "http/1.1"])
    client_context.set_alpn_protocols(["spdy/3", "http/1.1"])
    client = await dial(server_context, client_context, served=served)
    await until(lambda: served.transport)
    assert {ssl_object(end).selected_alpn_protocol() for end in (client, served)} == {"http/1.1"}


async def test_sni_callback_chooses_the_certificate_or_refuses(tls):
    front, names = tls.new_server(), []
    other = tls.new_server(tls.authority.issue_cert("other.test"))

    def choose(session, name, context):
        names.append((type(session), name, context))
        if name != "other.test":
            return ssl.ALERT_DESCRIPTION_UNRECOGNIZED_NAME
        session.context = other

    front.sni_callback = choose
    await assert_echoes(await dial(front, tls.client, "other.test"))
    assert names == [(ssl.SSLObject, "other.test", front)]
    with pytest.raises((ssl.SSLError, ConnectionResetError)):
        await dial(front, tls.client)


@pytest.mark.parametrize("presented", ["trusted", "untrusted", "none"])
async def test_client_certificates(tls, presented):
    server_context, client_context, served = tls.new_server(), tls.new_client(), Recorder()
    server_context.verify_mode = ssl.CERT_REQUIRED
    tls.authority.configure_trust(server_context)
    if presented != "none":
        authority = tls.authority if presented == "trusted" else trustme.CA()
        authority.issue_cert("ada@client.test").configure_cert(client_context)
    client = await dial(server_context, client_context, served=served)
    client.transport.write(b"secret")
    if presented == "trusted":
        await until(lambda: served.data == b"secret")
        certificate = served.transport.get_extra_info("peercert")
        assert certificate["subjectAltName"] == (("email", "ada@client.test"),)
    else:
        await client.ending()  # in TLS 1.3 the client hears only after its own handshake
        assert served.events == []


async def test_overrides_in_a_context_and_its_objects_are_honoured(tls):
    calls = set()

    class Watched(ssl.SSLObject):
        def do_handshake(self):
            calls.add("do_handshake")
            super().do_handshake()

        def read(self, *args):
            calls.add("read")
            return super().read(*args)

        def write(self, data):
            return super().write(bytes(data).lower())

    class Context(ssl.SSLContext):
        sslobject_class = Watched

        def wrap_bio(self, *args, **kwargs):
            calls.add("wrap_bio")
            return super().wrap_bio(*args, **kwargs)

    client = await dial(tls.server, tls.new_client(Context))
    client.transport.write(b"PING")
    await until(lambda: client.data == b"ping")
    assert calls == {"wrap_bio", "do_handshake", "read"}


async def test_check_added_to_do_handshake_can_refuse_the_peer(tls):
    class Pinned(ssl.SSLObject):
        def do_handshake(self):
            super().do_handshake()
            raise ssl.SSLCertVerificationError("not the pinned key")

    context = tls.new_client()
    context.sslobject_class = Pinned
    with pytest.raises(ssl.SSLCertVerificationError, match="not the pinned key"):
        await dial(tls.server, context)


@pytest.fixture(params=["client", "server"])
def shake_hands(request, tls):
    """Start a handshake in each role; give its task, our protocol and the peer's socket."""

    def start(**options):
        loop, (near, far), protocol = asyncio.get_running_loop(), tcp_pair(), Recorder()
        if request.param == "client":
            opening = loop.create_connection(
                lambda: protocol, sock=near, ssl=tls.client, server_hostname="localhost", **options
            )
        else:
            opening = loop.connect_accepted_socket(
                lambda: protocol, near, ssl=tls.server, **options
            )
        return loop.create_task(opening), protocol, far

    return start


@pytest.mark.parametrize(
    ("trouble", "error"),
    [("garbage", ssl.SSLError), ("end", ConnectionResetError), ("cancel", asyncio.CancelledError)],
)
async def test_broken_handshake_closes_the_socket_unseen_by_the_protocol(
    shake_hands, trouble, error
):
    opening, protocol, far = shake_hands()
    await turns()
    if trouble == "garbage":
        far.send(b"GET / HTTP/1.1\r\n\r\n")
    elif trouble == "end":
        far.shutdown(socket.SHUT_WR)
    else:
        opening.cancel()
    with pytest.raises(error):
        await opening
    await read_to_eof(far)
    await turns()
    assert protocol.events == []


async def test_silent_peer_times_the_handshake_out(shake_hands):
    opening, protocol, far = shake_hands(ssl_handshake_timeout=0.01)
    message = r"SSL handshake is taking longer than 0\.01 seconds: aborting the connection"
    with pytest.raises(ConnectionAbortedError, match=message):
        await opening
    await read_to_eof(far)
    assert protocol.events == []


@pytest.mark.parametrize("option", ["ssl_handshake_timeout", "ssl_shutdown_timeout"])
async def test_timeouts_must_be_positive(shake_hands, option):
    with pytest.raises(ValueError, match=f"{option} should be a positive number, got -1"):
        await shake_hands(**{option: -1})[0]


async def test_handshake_timeout_ends_with_the_handshake(tls):
    loop = asyncio.get_running_loop()
    client, _ = await connect(Recorder(), Echo(), "tls", tls)
    real_time = loop.time
    loop.time = lambda: real_time() + 3600
    await turns()
    await assert_echoes(client)


async def test_server_shrugs_off_bad_clients(tls):
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Echo, "127.0.0.1", 0, ssl=tls.server)
    address = server.sockets[0].getsockname()
    silent, garbled, gone = [(await asyncio.open_connection(*address)) for _ in range(3)]
    garbled[1].write(b"\x16\x03\x01\x00\x05hello")
    gone[1].close()
    await garbled[0].read()
    await assert_echoes((await loop.create_connection(Recorder, *address, ssl=tls.client))[1])
    silent[1].close()


async def test_server_times_out_a_silent_client(tls):
    server = await asyncio.get_running_loop().create_server(
        Echo, "127.0.0.1", 0, ssl=tls.server, ssl_handshake_timeout=0.01
    )
    reader, _writer = await asyncio.open_connection(*server.sockets[0].getsockname())
    assert await reader.read() == b""


@pytest.mark.stock_bug("the client's last flight stays unsent while it is paused")
async def test_client_that_pauses_at_once_still_finishes_the_handshake(tls):
    client, served = Recorder(made=lambda p: p.transport.pause_reading()), Recorder()
    connecting = asyncio.create_task(connect(client, served, "tls", tls))
    await turns(50)
    assert connecting.done() and served.events == ["made"]


async def test_tls_over_a_unix_socket(tls, short_dir):
    loop, path = asyncio.get_running_loop(), f"{short_dir}/s"
    await loop.create_unix_server(Echo, path, ssl=tls.server)
    _, client = await loop.create_unix_connection(
        Recorder, path, ssl=tls.client, server_hostname="localhost"
    )
    await assert_echoes(client)


NO_ALERT = pytest.mark.stock_bug("python/cpython#98078", good_from="3.16.0")


@NO_ALERT
async def test_refused_client_is_told_why(tls):
    server_context, client_context = tls.new_server(), tls.new_client()
    server_context.minimum_version = ssl.TLSVersion.TLSv1_3
    client_context.maximum_version = ssl.TLSVersion.TLSv1_2
    with pytest.raises(ssl.SSLError, match="ALERT_PROTOCOL_VERSION"):
        await dial(server_context, client_context)


@NO_ALERT
async def test_refused_server_is_told_why(tls):
    loop, (near, far) = asyncio.get_running_loop(), tcp_pair()
    _, served = await asyncio.gather(
        loop.create_connection(Recorder, sock=near, ssl=tls.client, server_hostname="other.test"),
        loop.connect_accepted_socket(Recorder, far, ssl=tls.server),
        return_exceptions=True,
    )
    assert "ALERT_BAD_CERTIFICATE" in str(served)
