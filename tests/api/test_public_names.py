"""Each object of aioev has the names, signatures and base classes of stock asyncio's."""

import asyncio
import contextlib
import inspect
import os
import socket

import pytest
from support.sockets import tcp_pair, unix_pair

import aioev

KINDS = [
    "loop",
    "future",
    "task",
    "handle",
    "timer",
    "thread-safe handle",
    "server",
    "server socket",
    "TCP transport",
    "transport socket",
    "Unix transport",
    "TLS transport",
    "datagram transport",
    "read pipe",
    "write pipe",
    "subprocess transport",
]
PUBLIC_CLASSES = [
    cls for name in asyncio.__all__ if isinstance(cls := vars(asyncio).get(name), type)
]


async def make_objects(stack, tls):
    loop = asyncio.get_running_loop()

    async def transport(connecting):
        made, _ = await connecting
        stack.callback(made.close)
        return made

    def connect(pair):
        stack.enter_context(pair[1])
        return transport(loop.create_connection(asyncio.Protocol, sock=pair[0]))

    server = await loop.create_server(asyncio.Protocol, "127.0.0.1", 0, ssl=tls.server)
    stack.callback(server.close)
    address = server.sockets[0].getsockname()
    tcp = await connect(tcp_pair())
    read_end, write_end = os.pipe()
    child = await asyncio.create_subprocess_exec("true")
    await child.wait()
    return {
        "loop": loop,
        "future": loop.create_future(),
        "task": asyncio.current_task(),
        "handle": loop.call_soon(int),
        "timer": loop.call_later(0, int),
        "thread-safe handle": loop.call_soon_threadsafe(int),
        "server": server,
        "server socket": server.sockets[0],
        "TCP transport": tcp,
        "transport socket": tcp.get_extra_info("socket"),
        "Unix transport": await connect(unix_pair()),
        "TLS transport": await transport(
            loop.create_connection(asyncio.Protocol, *address, ssl=tls.client)
        ),
        "datagram transport": await transport(
            loop.create_datagram_endpoint(asyncio.DatagramProtocol, ("127.0.0.1", 0))
        ),
        "read pipe": await transport(
            loop.connect_read_pipe(asyncio.Protocol, os.fdopen(read_end, "rb"))
        ),
        "write pipe": await transport(
            loop.connect_write_pipe(asyncio.Protocol, os.fdopen(write_end, "wb"))
        ),
        "subprocess transport": child._transport,
    }


def describe_member(member):
    if not callable(member):
        return "attribute"
    try:
        signature = inspect.signature(member)
    except ValueError:
        return "no signature"
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    prefix = "async " if inspect.iscoroutinefunction(member) else ""
    return f"{prefix}{inspect.Signature(parameters)}"


def describe(thing):
    names = (name for name in dir(thing) if not name.startswith("_"))
    return {
        "members": {name: describe_member(getattr(thing, name)) for name in names},
        "classes": {cls.__name__ for cls in PUBLIC_CLASSES if isinstance(thing, cls)},
    }


@pytest.fixture(scope="module")
def descriptions(tls):
    """What stock asyncio's objects look like, and what aioev's do."""

    async def describe_all():
        with contextlib.ExitStack() as stack:
            objects = await make_objects(stack, tls)
            described = {kind: describe(objects[kind]) for kind in KINDS}
        await asyncio.sleep(0.05)
        return described

    return asyncio.run(describe_all()), aioev.run(describe_all())


@pytest.mark.parametrize("kind", KINDS)
def test_has_every_public_member_with_the_same_signature(descriptions, kind):
    stock, ours = (description[kind]["members"] for description in descriptions)
    assert stock.keys() - ours.keys() == set()
    comparable = {name: form for name, form in stock.items() if form != "no signature"}
    assert {name: ours[name] for name in comparable} == comparable


@pytest.mark.parametrize("kind", KINDS)
def test_is_an_instance_of_the_same_public_classes(descriptions, kind):
    stock, ours = (description[kind]["classes"] for description in descriptions)
    assert stock <= ours


@pytest.mark.parametrize(
    ("kind", "added"), [("loop", {"health", "stats"}), ("future", set()), ("task", set())]
)
def test_adds_only_documented_names(descriptions, kind, added):
    stock, ours = (description[kind]["members"] for description in descriptions)
    assert ours.keys() - stock.keys() == added


async def test_scheduling_takes_keywords_as_its_signatures_say():
    loop = asyncio.get_running_loop()
    events = [asyncio.Event() for _ in range(6)]
    near, far = unix_pair()
    with near, far:
        far.send(b"x")
        loop.call_soon(callback=events[0].set)
        loop.call_soon_threadsafe(callback=events[1].set)
        loop.call_later(delay=0, callback=events[2].set)
        loop.call_at(when=0, callback=events[3].set)
        loop.add_reader(fd=near, callback=events[4].set)
        loop.add_writer(fd=near, callback=events[5].set)
        for event in events:
            await loop.create_task(coro=event.wait())
        assert loop.remove_reader(fd=near)
        assert loop.remove_writer(fd=near)


async def test_input_and_output_take_keywords_as_their_signatures_say():
    loop = asyncio.get_running_loop()
    near, far = unix_pair()
    stream, protocol = await loop.create_connection(asyncio.Protocol, sock=near)
    stream.set_protocol(protocol=protocol)
    stream.set_write_buffer_limits(high=100, low=10)
    stream.write(data=b"a")
    stream.writelines(list_of_data=[b"b"])
    assert stream.get_extra_info(name="unknown", default=7) == 7
    assert await loop.sock_recv(sock=far, n=1) == b"a"
    assert await loop.sock_recv_into(sock=far, buf=bytearray(1)) == 1
    await loop.sock_sendall(sock=far, data=b"c")
    stream.close()
    far.close()

    with socket.socket(type=socket.SOCK_DGRAM) as peer:
        peer.bind(("127.0.0.1", 0))
        peer.setblocking(False)
        endpoint, _ = await loop.create_datagram_endpoint(
            asyncio.DatagramProtocol, ("127.0.0.1", 0)
        )
        endpoint.sendto(data=b"d", addr=peer.getsockname())
        data, sender = await loop.sock_recvfrom(sock=peer, bufsize=10)
        assert await loop.sock_sendto(sock=peer, data=data, address=sender) == 1
        endpoint.close()
