import asyncio
import contextvars
import gc
import socket
import weakref

import pytest
from support.errors import fail, take_only
from support.protocols import Echo, Recorder
from support.sockets import non_blocking, read_to_eof
from support.versions import since
from support.waiting import turns, until


async def recording_server(hooks=None, **options):
    """A server, and the list of the protocols that it has made."""
    served = []

    def factory():
        served.append(Recorder(**hooks or {}))
        return served[-1]

    return await asyncio.get_running_loop().create_server(
        factory, "127.0.0.1", 0, **options
    ), served


def dial(server):
    return non_blocking(socket.create_connection(server.sockets[0].getsockname()))


async def test_burst_of_connections_is_accepted_in_order_with_its_early_data():
    server, served = await recording_server(backlog=200)
    clients = [dial(server) for _ in range(150)]
    for number, client in enumerate(clients):
        client.send(b"%d" % number)
    await until(lambda: len(served) == 150 and all(protocol.data for protocol in served))
    for number, (client, protocol) in enumerate(zip(clients, served, strict=True)):
        assert (protocol.events, protocol.data) == (["made", "data"], b"%d" % number)
        assert protocol.transport.get_extra_info("peername") == client.getsockname()


async def test_accepted_socket_is_usable_and_not_inherited():
    server, served = await recording_server()
    client = dial(server)
    await until(lambda: served and served[0].transport)
    sock = served[0].transport.get_extra_info("socket")
    assert (sock.family, sock.type) == (socket.AF_INET, socket.SOCK_STREAM)
    assert (sock.gettimeout(), sock.get_inheritable()) == (0, False)
    assert sock.getpeername() == client.getsockname()
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    assert served[0].transport._sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE) == 1
    served[0].transport.close()
    assert await read_to_eof(client) == b""
    assert sock.fileno() == -1


async def test_server_on_ipv4_and_ipv6():
    loop, served = asyncio.get_running_loop(), []
    server = await loop.create_server(lambda: Recorder(made=served.append), ["127.0.0.1", "::1"], 0)
    addresses = [listener.getsockname() for listener in server.sockets]
    clients = [socket.create_connection(address[:2]) for address in addresses]
    await until(lambda: len(served) == len(clients) == 2)
    assert {p.transport.get_extra_info("sockname") for p in served} == set(addresses)


async def test_serving_starts_when_asked():
    server, served = await recording_server(start_serving=False)
    assert not server.is_serving()
    await server.start_serving()
    with dial(server):
        await until(lambda: served)
    assert server.is_serving()


async def test_close_stops_listening_and_keeps_the_connections():
    server, served = await recording_server()
    client, listener = dial(server), server.sockets[0]
    await until(lambda: served and served[0].transport)
    server.close()
    assert (listener.fileno(), server.sockets) == (-1, ())
    client.send(b"still served")
    await until(lambda: served[0].data == b"still served")


@since(3, 12)
@pytest.mark.parametrize("kind", ["tcp", "tls"])
async def test_wait_closed_waits_for_the_last_connection(kind, tls):
    server, _ = await recording_server(ssl=tls.server if kind == "tls" else None)
    clients = [dial(server), dial(server)]
    await turns()
    server.close()
    closed = asyncio.create_task(server.wait_closed())
    for client in clients:
        await turns()
        assert not closed.done()
        client.close()
    await closed


@since(3, 13)
@pytest.mark.parametrize("method", ["close_clients", "abort_clients"])
async def test_server_ends_its_clients(method):
    server, served = await recording_server()
    clients = [dial(server), dial(server)]
    await turns()
    server.close()
    getattr(server, method)()
    await server.wait_closed()
    assert [protocol.events for protocol in served] == [["made", "lost"]] * 2
    assert [await read_to_eof(client) for client in clients] == [b""] * 2


async def test_server_closed_by_its_first_connection():
    server, served = await recording_server({"made": lambda _: server.close()})
    clients = [dial(server) for _ in range(5)]
    await until(lambda: not server.is_serving())
    for client in clients:
        client.close()
    await asyncio.gather(server.wait_closed(), *(protocol.ending() for protocol in served))
    assert all(protocol.events[0] == "made" for protocol in served)


@pytest.mark.parametrize("debug", [False, True])
async def test_failing_protocol_factory_drops_one_connection_only(debug, loop_errors):
    loop, error = asyncio.get_running_loop(), KeyError()
    loop.set_debug(debug)
    factories = iter([lambda: fail(error.with_traceback(None)), Echo])
    server = await loop.create_server(lambda: next(factories)(), "127.0.0.1", 0)
    dropped, client = dial(server), dial(server)
    client.send(b"served")
    assert await loop.sock_recv(client, 16) == b"served"
    if debug:
        report = take_only(loop_errors)
        assert report["message"] == "Error on transport creation for incoming connection"
        assert report["exception"] is error
    error.__traceback__ = None  # stock asyncio leaves the socket to its frames
    gc.collect()
    assert await read_to_eof(dropped) == b""


async def test_connections_do_not_share_a_context():
    visitor, seen = contextvars.ContextVar("visitor", default=None), []

    def look_and_sign(protocol):
        seen.append(visitor.get())
        visitor.set(protocol)

    server, _ = await recording_server({"made": look_and_sign})
    with dial(server), dial(server):
        await until(lambda: len(seen) == 2)
    assert seen == [None, None]


async def test_closed_server_is_freed():
    server, served = await recording_server()
    dial(server).close()
    await until(lambda: served)
    await served[0].ending()
    server.close()
    ref = weakref.ref(server)
    del server
    await turns()
    gc.collect()
    assert ref() is None
