import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest


def forbid_the_executor():
    loop, executor = asyncio.get_running_loop(), ThreadPoolExecutor()
    executor.shutdown()
    loop.set_default_executor(executor)
    return loop


async def test_answers_are_those_of_the_socket_module():
    loop = asyncio.get_running_loop()
    for host in ("127.0.0.1", b"127.0.0.1", "::1", "127.1", "localhost", None):
        for port in (80, "80", 0, "http"):
            for options in (
                {},
                {"type": socket.SOCK_STREAM},
                {"type": socket.SOCK_DGRAM, "proto": socket.IPPROTO_UDP},
                {"family": socket.AF_INET},
                {"family": socket.AF_INET6, "flags": socket.AI_NUMERICHOST},
                {"flags": socket.AI_PASSIVE | socket.AI_CANONNAME},
            ):
                answers = await asyncio.gather(
                    loop.getaddrinfo(host, port, **options),
                    asyncio.to_thread(socket.getaddrinfo, host, port, **options),
                    return_exceptions=True,
                )
                assert repr(answers[0]) == repr(answers[1])


async def test_getnameinfo():
    flags = socket.NI_NUMERICHOST | socket.NI_NUMERICSERV
    loop = asyncio.get_running_loop()
    assert await loop.getnameinfo(("127.0.0.1", 80), flags) == ("127.0.0.1", "80")


async def test_name_is_looked_up_in_the_executor():
    with pytest.raises(RuntimeError, match="after shutdown"):
        await forbid_the_executor().getaddrinfo("localhost", 80)


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
async def test_numeric_address_is_served_and_dialled_without_the_executor(host):
    server = await forbid_the_executor().create_server(asyncio.Protocol, host, 0)
    _, writer = await asyncio.open_connection(host, server.sockets[0].getsockname()[1])
    assert writer.get_extra_info("peername") == server.sockets[0].getsockname()
    writer.close()


@pytest.mark.aioev_only
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
async def test_getaddrinfo_parses_a_numeric_address_without_the_executor(host):
    assert await forbid_the_executor().getaddrinfo(host, 80) == socket.getaddrinfo(host, 80)
