"""Whatever a program hooks into the ssl module or asyncio's TLS layer is called."""

import asyncio
import ssl
import subprocess
import sys
from asyncio import sslproto
from unittest import mock

import pytest
from support.errors import take_only
from support.protocols import Echo, Recorder, connect
from support.sockets import tcp_pair
from support.tls_peer import serve_hand_driven_client
from support.waiting import until


async def assert_echoes(client):
    client.data.clear()
    client.transport.write(b"ping")
    await until(lambda: client.data == b"ping")


def ssl_object(protocol):
    return protocol.transport.get_extra_info("ssl_object")


@pytest.mark.parametrize("direction", ["read", "write"])
async def test_exception_in_the_message_callback_ends_the_connection(tls, loop_errors, direction):
    armed, current = [], []

    def trace(_connection, way, *_details):
        if armed and way == direction:
            raise armed.pop()

    def note(_loop, context):
        loop_errors.append(context)
        current.append(sys.exc_info()[1])

    asyncio.get_running_loop().set_exception_handler(note)
    tls.client._msg_callback = trace
    client, served = await connect(Recorder(), Echo(), "tls", tls)
    await assert_echoes(client)
    armed.append(error := KeyError())
    (served if direction == "read" else client).transport.write(b"x")
    assert await client.ending() is error
    assert take_only(loop_errors)["exception"] is error
    assert current == [error]


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="ssl itself drops that exception")
async def test_exception_in_the_callback_of_a_context_that_is_put_in_later(tls, loop_errors):
    client, served = await connect(Recorder(), Echo(), "tls", tls)
    await assert_echoes(client)
    traced = tls.new_client()
    traced._msg_callback = mock.Mock(side_effect=[error := KeyError(), *[None] * 10])
    ssl_object(client).context = traced
    served.transport.close()
    assert await client.ending() is error
    loop_errors.clear()


def hook_wrap_bio(context, hook):
    def wrap_bio(incoming, outgoing, **options):
        session = ssl.SSLContext.wrap_bio(context, incoming, outgoing, **options)
        hook(session, incoming, outgoing)
        return session

    context.wrap_bio = wrap_bio


async def test_bytes_that_wrap_bio_puts_in_the_incoming_bio_are_read(tls):
    """A server that has read the hello, to route on it, gives it back this way."""
    loop, (near, far) = asyncio.get_running_loop(), tcp_pair()
    connecting = loop.create_task(
        loop.create_connection(Recorder, sock=near, ssl=tls.client, server_hostname="localhost")
    )
    hello = await loop.sock_recv(far, 1 << 16)
    hook_wrap_bio(tls.server, lambda _session, incoming, _outgoing: incoming.write(hello))
    await loop.connect_accepted_socket(Echo, far, ssl=tls.server)
    await assert_echoes((await connecting)[1])


async def test_handshake_that_wrap_bio_began_is_carried_on(tls):
    def begin(session, *_bios):
        with pytest.raises(ssl.SSLWantReadError):
            session.do_handshake()

    hook_wrap_bio(tls.client, begin)
    await assert_echoes((await connect(Recorder(), Echo(), "tls", tls))[0])


async def test_bios_that_the_program_keeps_stay_in_use(tls):
    kept = []
    hook_wrap_bio(tls.client, lambda *parts: kept.extend(parts))
    client, _ = await connect(Recorder(), Echo(), "tls", tls)
    await assert_echoes(client)
    session, _, outgoing = kept
    session.write(b"by hand")
    assert outgoing.pending > len(b"by hand")


@pytest.mark.parametrize("method", ["read", "write"])
@pytest.mark.parametrize("where", ["class", "instance"])
async def test_method_that_is_patched_on_an_open_connection_is_called(tls, method, where):
    client, _ = await connect(Recorder(), Echo(), "tls", tls)
    await assert_echoes(client)
    owner = ssl.SSLObject if where == "class" else ssl_object(client)
    original = getattr(owner, method)
    with mock.patch.object(owner, method, autospec=True, side_effect=original) as spy:
        await assert_echoes(client)
    assert spy.called
    await assert_echoes(client)


async def test_read_that_takes_little_at_a_time_gets_everything(tls):
    class Sipping(ssl.SSLObject):
        def read(self, _size):
            return super().read(1)

    tls.client.sslobject_class = Sipping
    await assert_echoes((await connect(Recorder(), Echo(), "tls", tls))[0])


async def test_patch_on_asyncios_tls_protocol_is_honoured(tls):
    original = sslproto.SSLProtocol.connection_made
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Echo, "127.0.0.1", 0, ssl=tls.server)
    with mock.patch.object(
        sslproto.SSLProtocol, "connection_made", autospec=True, side_effect=original
    ) as spy:
        address = server.sockets[0].getsockname()
        _, client = await loop.create_connection(Recorder, *address, ssl=tls.client)
        await assert_echoes(client)
    assert spy.call_count == 2


async def test_patch_on_asyncios_start_tls_is_honoured(tls):
    client, _ = await connect(Recorder(), Echo())
    with mock.patch.object(asyncio.BaseEventLoop, "start_tls", return_value="mocked"):
        loop = asyncio.get_running_loop()
        assert await loop.start_tls(client.transport, client, tls.client) == "mocked"


async def test_ssl_object_without_the_private_names_still_works(tls):
    class Unfamiliar(ssl.SSLContext):
        @property
        def _msg_callback(self):
            raise AttributeError

    class Hiding(ssl.SSLObject):
        def __getattribute__(self, name):
            if name == "_sslobj" and sys._getframe(1).f_globals is not vars(ssl):
                raise AttributeError(name)
            return super().__getattribute__(name)

    tls.client, tls.server.sslobject_class = tls.new_client(Unfamiliar), Hiding
    await assert_echoes((await connect(Recorder(), Echo(), "tls", tls))[0])


@pytest.mark.aioev_only
@pytest.mark.skipif("_ssl" in sys.builtin_module_names, reason="OpenSSL is out of reach anyway")
def test_unknown_layout_of_the_c_object_costs_one_warning(new_loop, tls):
    """A class with other fields stands in for _ssl._SSLSocket before aioev is imported."""
    source = f"""if True:
        import _ssl, asyncio, socket, ssl

        class Rearranged:
            __slots__ = ("first", "real", "third")
            def __getattr__(self, name):
                return getattr(self.real, name)

        class Wrapped(ssl.SSLObject):
            @classmethod
            def _create(cls, *args, **options):
                self, inner = super()._create(*args, **options), Rearranged()
                inner.real, self._sslobj = self._sslobj, inner
                return self

        _ssl._SSLSocket, ssl.SSLContext.sslobject_class = Rearranged, Wrapped
        import aioev

        async def main():
            ours = ssl.create_default_context(cafile={tls.authority_file!r})
            theirs = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            theirs.load_cert_chain({tls.leaf_file!r})
            greet = lambda _, writer: (writer.write(b"hello"), writer.close())
            async with await asyncio.start_server(greet, "127.0.0.1", 0, ssl=theirs) as server:
                address = server.sockets[0].getsockname()
                reader, writer = await asyncio.open_connection(*address, ssl=ours)
                print(await reader.read())
                await writer.wait_closed()

        aioev.run(main())
    """
    command = [sys.executable, "-W", "always::RuntimeWarning", "-c", source]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "b'hello'\n"
    assert result.stderr.count("does not recognise this Python's _ssl module") == 1


@pytest.mark.batching_too
@pytest.mark.parametrize(
    ("event", "error", "messages"),
    [
        ("data", KeyError, ["Fatal error on SSL protocol"]),
        ("data", ssl.SSLError, []),
        ("data", asyncio.CancelledError, ["Fatal error: protocol.buffer_updated() call failed."]),
        ("eof", KeyError, ["Error calling eof_received()"]),
        ("eof", asyncio.CancelledError, []),
    ],
)
async def test_failing_protocol_is_closed_after_its_writes_and_then_reported(
    tls, event, error, messages
):
    def fail(_):
        served.transport.write(b"last words")
        raise error

    reports = []
    asyncio.get_running_loop().set_exception_handler(
        lambda _, report: reports.append((report["message"], report["transport"].is_closing()))
    )
    client = await serve_hand_driven_client(served := Recorder(**{event: fail}), tls)
    client.tls.write(b"request")
    with pytest.raises(ssl.SSLWantReadError):
        client.tls.unwrap()
    client.sock.send(client.records())
    assert type(await served.ending()) is error
    assert reports == [(message, issubclass(error, Exception)) for message in messages]
    assert await client.complete(client.tls.read) == b"last words"
