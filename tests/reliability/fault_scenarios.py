"""Scenarios that need faults.c preloaded. test_system_call_faults.py runs each in a process."""

import asyncio
import contextlib
import ctypes
import errno
import itertools
import os
import socket
import ssl
import sys
from types import SimpleNamespace

import pytest
from reliability.links import (
    KINDS,
    STREAM,
    BufferedParty,
    Party,
    both_lost,
    link,
    open_descriptors,
    settled,
)
from support.protocols import attach
from support.sockets import read_to_eof, tcp_pair
from support.waiting import turns

import aioev

WRITES, READS = "send sendmsg writev", "recv recvmsg read"
SHORT = 0

shim = ctypes.CDLL(None)
shim.faults_plan.argtypes = [ctypes.c_char_p, ctypes.c_int, ctypes.c_size_t, *[ctypes.c_long] * 2]
reports = []


@contextlib.contextmanager
def injecting(calls, error, limit=0, spared=0, period=0):
    shim.faults_plan(f" {calls} ".encode(), error, limit, spared, period)
    try:
        yield
    finally:
        injecting.count = shim.faults_injected()
        shim.faults_plan(b"", 0, 0, 0, 0)


async def converse(kind, near, far):
    """Writes of every form, both ways where there are two, then a graceful close."""
    for party in (near,) if kind == "pipe" else (near, far):
        party.send(1)
        party.transport.writelines([party.take(size) for size in (5, 0, 20_000, 3, 40_000)])
        await turns(2)
        party.transport.write(bytearray(party.take(3000)))
        party.send(100_000)
    await settled(lambda: len(near.received) == far.sent or near.losses or far.losses)
    near.send(10)
    near.transport.close()
    await both_lost(near, far)


async def passing_faults_lose_nothing(tls):
    faults = [(errno.EINTR, 0), (errno.EAGAIN, 0), (SHORT, 1), (SHORT, 20_003)]
    for kind, calls, (error, limit) in itertools.product(KINDS, (WRITES, READS), faults):
        far = Party() if kind == "pipe" else BufferedParty()
        # With three in turn, neither end of a connection is always the one that is hit.
        with injecting(calls, error, limit, period=3):
            near, far = await link(kind, tls, Party(), far)
            await converse(kind, near, far)
        assert injecting.count
        for party, peer in ((near, far), (far, near)):
            assert (len(party.received), party.losses) == (peer.sent, [None]), (kind, calls, error)


async def fatal_fault_at_each_call_is_told(tls):
    faults = [(WRITES, errno.ECONNRESET), (WRITES, errno.ENOBUFS), (READS, errno.ECONNRESET)]
    for kind, (calls, error) in itertools.product(KINDS, faults):
        for spared in itertools.count():
            near, far = await link(kind, tls, Party(), Party())
            with injecting(calls, error, spared=spared):
                await converse(kind, near, far)
            if not injecting.count:
                break
            told = [loss.errno for loss in near.losses + far.losses if loss]
            assert error in told, (kind, calls, spared, told)
            if kind == "pipe" and calls == READS:
                assert reports.pop()["message"] == "Fatal read error on pipe transport"
        assert spared > 1


async def fatal_fault_at_each_call_of_a_handshake_is_told(tls):
    for calls, spared in itertools.product((WRITES, READS), range(3)):
        near, far = Party(), Party()
        with injecting(calls, errno.ECONNRESET, spared=spared):
            with contextlib.suppress(ConnectionResetError):
                await link("tls", tls, near, far)
            await settled(lambda: len(asyncio.all_tasks()) == 1)
        assert injecting.count
        for party in (near, far):
            await settled(lambda party=party: party.losses or not party.transport)


async def failed_half_close_is_told(tls):
    near, far = await link("tcp", tls, Party(), Party())
    near.send(1 << 20)
    with injecting("shutdown", errno.ENOTCONN):
        near.transport.write_eof()
        await both_lost(near, far)
    assert near.losses[0].errno == errno.ENOTCONN


class Endpoint(Party):
    def __init__(self):
        super().__init__()
        self.datagrams, self.errors = [], []

    def datagram_received(self, data, address):
        self.datagrams.append(data)

    def error_received(self, error):
        self.errors.append(error.errno)


async def each_datagram_arrives_or_is_told(tls):
    loop = asyncio.get_running_loop()
    errors = (errno.EAGAIN, errno.EINTR, errno.ENOBUFS, errno.ECONNREFUSED)
    for call, error, host in itertools.product(("sendto", "recvfrom"), errors, ("127.0.0.1", "")):
        sender, receiver = Endpoint(), Endpoint()
        for party in (sender, receiver):
            await loop.create_datagram_endpoint(lambda p=party: p, local_addr=("127.0.0.1", 0))
        # The empty host is one that the socket module has to interpret.
        address = host, receiver.transport.get_extra_info("sockname")[1]
        datagrams = [b"%02d" % number for number in range(30)]
        with injecting(call, error, spared=1, period=3):
            for datagram in datagrams:
                sender.transport.sendto(datagram, address)
            sender.transport.close()
            await settled(lambda s=sender, r=receiver: len(r.datagrams + s.errors) == 30)
        receiver.transport.close()
        await both_lost(sender, receiver)
        assert receiver.datagrams == sorted(set(receiver.datagrams))
        is_told = error in (errno.ENOBUFS, errno.ECONNREFUSED)
        assert sender.errors + receiver.errors == [error] * injecting.count * is_told
        assert injecting.count


async def failed_accept_loses_no_client(tls):
    loop = asyncio.get_running_loop()
    asyncio.constants.ACCEPT_RETRY_DELAY = 0.001
    quiet = (errno.EINTR, errno.EAGAIN, errno.ECONNABORTED)
    for error in (*quiet, errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.EPROTO):
        server = await loop.create_server(
            lambda: Party(made=lambda party: (party.send(5), party.transport.close())), "127.0.0.1"
        )
        clients = [socket.create_connection(server.sockets[0].getsockname()) for _ in range(4)]
        with injecting("accept4", error, period=3):
            for client in clients:
                with client:
                    client.setblocking(False)
                    assert await read_to_eof(client) == STREAM[:5]
        server.close()
        await server.wait_closed()
        told = [report["exception"].errno for report in reports]
        assert told == [error] * injecting.count * (error not in quiet)
        reports.clear()


async def socket_calls_survive_or_raise(tls):
    loop = asyncio.get_running_loop()

    async def transfer(near, far):
        async def send():
            with near:
                await loop.sock_sendall(near, STREAM[:300_000])

        with far:
            sending, first = loop.create_task(send()), bytearray(10)
            try:
                return first[: await loop.sock_recv_into(far, first)] + await read_to_eof(far)
            finally:
                far.close()
                await asyncio.wait_for(sending, 5)

    for calls in (WRITES, READS):
        for error, limit in ((errno.EINTR, 0), (errno.EAGAIN, 0), (SHORT, 7)):
            with injecting(calls, error, limit, period=2):
                assert await transfer(*tcp_pair()) == STREAM[:300_000]
            assert injecting.count
        with injecting(calls, errno.ECONNRESET):
            (outcome,) = await asyncio.gather(transfer(*tcp_pair()), return_exceptions=True)
        assert isinstance(outcome, ConnectionError)


async def interrupted_waits_miss_no_wake_up(tls):
    with injecting("epoll_wait", errno.EINTR, period=2):
        await asyncio.sleep(0.01)
        assert await asyncio.to_thread(int, "5") == 5
        await converse("tcp", *await link("tcp", tls, Party(), Party()))
    assert injecting.count


async def watch_that_the_kernel_refuses_is_an_error(tls):
    loop = asyncio.get_running_loop()
    reports = []
    loop.set_exception_handler(lambda _, context: reports.append(context["exception"].errno))
    for error in (errno.ENOMEM, errno.ENOSPC, errno.ELOOP, errno.EINVAL, errno.EBADF):
        near, far = tcp_pair()
        with near, injecting("epoll_ctl", error):
            party = await attach(Party(), far)
            await settled(lambda party=party: party.losses or reports)
        assert {*reports, *(loss.errno for loss in party.losses)} == {error}
        party.transport.abort()
        reports.clear()

        near, far = tcp_pair()
        with near, far:
            with injecting("epoll_ctl", error), pytest.raises(OSError) as refusal:
                loop.add_writer(far, print)
            assert refusal.value.errno == error
            assert not loop.remove_writer(far)


async def loop_without_a_descriptor_is_refused(tls):
    with injecting("eventfd", errno.EMFILE):
        (outcome,) = await asyncio.gather(asyncio.to_thread(aioev.Loop), return_exceptions=True)
    assert outcome.errno == errno.EMFILE


def in_own_loop(function):
    """The descriptor for a loop's lookups lasts until it closes."""
    return lambda tls: asyncio.to_thread(aioev.run, function(), debug=False)


slow_lookups = ctypes.c_int.in_dll(shim, "faults_slow_lookups")
lookups_may_end = ctypes.c_int.in_dll(shim, "faults_lookups_may_end")


@in_own_loop
async def slow_lookup_holds_up_no_other_and_cancelled_ones_never_start():
    loop = asyncio.get_running_loop()
    first = loop.create_task(loop.getaddrinfo("slow", 80))
    await settled(lambda: slow_lookups.value == 1)
    expected = await loop.getaddrinfo("localhost", 80)
    crowd = [loop.create_task(loop.getaddrinfo("slow", 80)) for _ in range(1000)]
    await turns()
    for task in crowd:
        task.cancel()
    await asyncio.wait(crowd)
    lookups_may_end.value = 1
    assert await first == expected == await loop.getaddrinfo("localhost", 80)
    assert slow_lookups.value <= 32


async def closing_does_not_wait_for_a_slow_lookup(tls):
    async def give_up():
        task = asyncio.create_task(asyncio.get_running_loop().getaddrinfo("slow", 80))
        await settled(lambda: slow_lookups.value == 1)
        return task

    assert (await asyncio.to_thread(aioev.run, give_up(), debug=False)).cancelled()
    threads = len(os.listdir("/proc/self/task"))
    lookups_may_end.value = 1
    await settled(lambda: len(os.listdir("/proc/self/task")) < threads)


@in_own_loop
async def lookup_without_a_descriptor_takes_the_executor():
    with injecting("eventfd", errno.EMFILE):
        found = await asyncio.get_running_loop().getaddrinfo("localhost", 80)
    assert injecting.count and found == socket.getaddrinfo("localhost", 80)


def load_contexts(authority_file, leaf_file):
    """As support.certificates does, without its slow import."""

    def new_server():
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(leaf_file)
        return context

    def new_client():
        return ssl.create_default_context(cafile=authority_file)

    return SimpleNamespace(
        server=new_server(), client=new_client(), new_server=new_server, new_client=new_client
    )


async def main(scenario, *certificates):
    asyncio.get_running_loop().set_exception_handler(lambda _, context: reports.append(context))
    descriptors = open_descriptors()
    await globals()[scenario](load_contexts(*certificates))
    await turns()
    assert not reports, reports
    # The thread of a lookup that was given up may still have /etc/hosts open.
    await settled(lambda: open_descriptors() <= descriptors)
    assert open_descriptors() == descriptors, os.listdir("/proc/self/fd")


if __name__ == "__main__":
    aioev.run(main(*sys.argv[1:]), debug=False)
