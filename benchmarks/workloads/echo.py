"""Echo servers, one for each of asyncio's ways to do I/O, under the C load client."""

import asyncio
import contextlib
import socket
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, cast

from benchmarks import native
from benchmarks.contenders import FLOOR
from benchmarks.job import Job
from benchmarks.peer import HOST, Peer
from benchmarks.tls import server_context

BACKLOG = 4096
RECEIVE_SIZE = 65536


class Echo(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.transport.write(data)


class EchoInThreeParts(Echo):
    def data_received(self, data: bytes) -> None:
        self.transport.write(data[:100])
        self.transport.write(data[100:-100])
        self.transport.write(data[max(100, len(data) - 100) :])


class EchoByWritelines(Echo):
    def data_received(self, data: bytes) -> None:
        self.transport.writelines([data[at : at + 100] for at in range(0, len(data), 100)])


class EchoDatagrams(asyncio.DatagramProtocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, data: bytes, addr: Any) -> None:
        self.transport.sendto(data, addr)


async def echo_lines(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        while line := await reader.readline():
            writer.write(line)
            await writer.drain()


async def echo_by_socket_calls(connection: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    with connection, contextlib.suppress(ConnectionError):
        while data := await loop.sock_recv(connection, RECEIVE_SIZE):
            await loop.sock_sendall(connection, data)


async def echo_by_add_reader(connection: socket.socket) -> None:
    loop = asyncio.get_running_loop()

    def on_readable() -> None:
        with contextlib.suppress(ConnectionError):
            connection.sendall(connection.recv(RECEIVE_SIZE))

    with connection:
        loop.add_reader(connection.fileno(), on_readable)
        try:
            await loop.create_future()
        finally:
            loop.remove_reader(connection.fileno())


SOCKET_HANDLERS = {"sockets": echo_by_socket_calls, "add_reader": echo_by_add_reader}
PROTOCOLS = {"protocol": Echo, "three_parts": EchoInThreeParts, "writelines": EchoByWritelines}


async def accept_forever(listener: socket.socket, style: str) -> None:
    loop = asyncio.get_running_loop()
    async with asyncio.TaskGroup() as handlers:
        while True:
            connection, _ = await loop.sock_accept(listener)
            connection.setblocking(False)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            handlers.create_task(SOCKET_HANDLERS[style](connection))


@contextlib.asynccontextmanager
async def serving(style: str, client: str) -> AsyncIterator[int]:
    """Yields the port of an echo server, written in `style`, for this mode of the load client."""
    loop = asyncio.get_running_loop()
    if client == "udp":
        transport, _ = await loop.create_datagram_endpoint(EchoDatagrams, local_addr=(HOST, 0))
        with contextlib.closing(transport):
            yield transport.get_extra_info("socket").getsockname()[1]
        return
    # With the protocol given, stock asyncio sets TCP_NODELAY as the others do.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.bind((HOST, 0))
    listener.listen(BACKLOG)
    listener.setblocking(False)
    port = listener.getsockname()[1]
    if style in SOCKET_HANDLERS:
        acceptor = asyncio.create_task(accept_forever(listener, style))
        yield port
        acceptor.cancel()
        return
    options: dict[str, Any] = {"sock": listener, "backlog": BACKLOG}
    if "tls" in client:
        options["ssl"] = server_context()
    if style == "streams":
        server = await asyncio.start_server(echo_lines, **options)
    else:
        server = await loop.create_server(PROTOCOLS[style], **options)
    with contextlib.closing(server):
        yield port


@contextlib.asynccontextmanager
async def connected(client: str, port: int, connections: int, size: int) -> AsyncIterator[Peer]:
    """Yields the load client once each of its connections has made a round trip."""
    with Peer(native.executable("echo_load"), client, port, connections, size) as load:
        await load.reply()
        yield load


@contextlib.asynccontextmanager
async def floor(client: str) -> AsyncIterator[tuple[Peer, int]]:
    with Peer(native.executable("echo_floor"), "udp" if client == "udp" else "tcp") as server:
        yield server, int(await server.reply())


async def measure_trips(
    job: Job, client: str, port: int, size: int, clock: Callable[[], float] = time.process_time
) -> None:
    async with connected(client, port, job.width, size) as load:

        async def make_trips(width: int, steps: int) -> int:
            return int(await load.ask(width * steps))

        await job.measure(make_trips, clock)


async def round_trips(job: Job, style: str, client: str, size: int) -> None:
    if job.loop.name == FLOOR:
        async with floor(client) as (server, port):
            await measure_trips(job, client, port, size, server.cpu_time)
    else:
        async with serving(style, client) as port:
            await measure_trips(job, client, port, size)
