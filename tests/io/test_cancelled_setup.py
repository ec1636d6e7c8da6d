"""Cancellation in every turn of a connect or a spawn leaves nothing behind."""

import asyncio
import itertools
import os
from asyncio.subprocess import PIPE

import pytest
from support.protocols import Recorder
from support.waiting import turns, until


def open_descriptors():
    return len(os.listdir("/proc/self/fd"))


async def cancel_later_each_time(start):
    """Return the result of the first attempt that is too far along to be cancelled."""
    for delay in itertools.count():
        attempt = asyncio.create_task(start())
        await turns(delay)
        if not attempt.cancel():
            assert delay > 1
            return attempt.result()
        with pytest.raises(asyncio.CancelledError):
            await attempt


@pytest.mark.parametrize("secure", [False, True], ids=["tcp", "tls"])
async def test_connect(tls, secure):
    loop, clients = asyncio.get_running_loop(), []

    def new_client():
        clients.append(Recorder())
        return clients[-1]

    server = await loop.create_server(
        asyncio.Protocol, "127.0.0.1", 0, ssl=tls.server if secure else None
    )
    address, before = server.sockets[0].getsockname(), open_descriptors()
    transport, _ = await cancel_later_each_time(
        lambda: loop.create_connection(new_client, *address, ssl=tls.client if secure else None)
    )
    transport.close()
    await until(lambda: open_descriptors() <= before)
    for client in clients:
        if client.events:
            await client.ending()


async def test_spawn():
    before = open_descriptors()
    child = await cancel_later_each_time(
        lambda: asyncio.create_subprocess_exec("cat", stdin=PIPE, stdout=PIPE, stderr=PIPE)
    )
    assert await child.communicate(b"alive") == (b"alive", b"")
    await until(lambda: open_descriptors() <= before)
    with pytest.raises(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)
