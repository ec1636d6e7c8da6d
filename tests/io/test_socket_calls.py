import asyncio
import contextlib
import errno
import os
import socket
import ssl
import sys
import threading
import time
from unittest import mock

import pytest
from support.protocols import Recorder, assert_same, attach, noise
from support.sockets import non_blocking, read_to_eof, reset_on_close, tcp_pair, unix_pair
from support.waiting import turns

TCP_SYN_SENT = 2


async def recv(sock, size):
    return await asyncio.get_running_loop().sock_recv(sock, size)


async def recv_into(sock, size):
    buffer = bytearray(size)
    return buffer[: await asyncio.get_running_loop().sock_recv_into(sock, buffer)]


async def recvfrom(sock, size):
    return (await asyncio.get_running_loop().sock_recvfrom(sock, size))[0]


async def recvfrom_into(sock, size):
    buffer = bytearray(size)
    return buffer[: (await asyncio.get_running_loop().sock_recvfrom_into(sock, buffer))[0]]


RECEIVERS = pytest.mark.parametrize("receive", [recv, recv_into, recvfrom, recvfrom_into])


def new_listener():
    return non_blocking(socket.create_server(("127.0.0.1", 0)))


async def started(coroutine):
    task = asyncio.create_task(coroutine)
    await turns(3)
    assert not task.done()
    return task


@RECEIVERS
async def test_receiving_waits_only_when_it_has_to(receive):
    near, far = tcp_pair()
    waiting = await started(receive(near, 3))
    far.send(b"onetwo")
    assert await waiting == b"one"
    with pytest.raises(StopIteration) as at_once:
        receive(near, 100).send(None)
    assert at_once.value.value == b"two"
    waiting = await started(receive(near, 3))
    far.close()
    assert await waiting == b""


@RECEIVERS
async def test_receiving_raises_the_sockets_errors(receive):
    near, far = tcp_pair()
    waiting = await started(receive(near, 1))
    reset_on_close(far)
    far.close()
    with pytest.raises(ConnectionResetError):
        await waiting
    near.close()
    with pytest.raises(OSError) as caught:
        await receive(near, 1)
    assert caught.value.errno == errno.EBADF


@RECEIVERS
@pytest.mark.parametrize("data_comes", ["before", "after"])
async def test_cancelled_receive_leaves_the_bytes_and_no_watcher(receive, data_comes):
    near, far = tcp_pair()
    waiting = await started(receive(near, 16))
    if data_comes == "before":
        far.send(b"kept")
    waiting.cancel()
    await turns()
    if data_comes == "after":
        far.send(b"kept")
    await turns()
    assert waiting.cancelled()
    assert asyncio.get_running_loop().remove_reader(near) is False
    assert near.recv(16) == b"kept"


@RECEIVERS
@pytest.mark.stock_bug("it drops what it read for a task that is cancelled before it wakes")
async def test_receive_cancelled_at_any_moment_loses_no_bytes(receive):
    near, far = tcp_pair()
    for delay in range(5):
        waiting = await started(receive(near, 16))
        far.send(b"kept")
        await turns(delay)
        waiting.cancel()
        await asyncio.wait([waiting])
        assert (near.recv(16) if waiting.cancelled() else waiting.result()) == b"kept"


@pytest.mark.stock_bug("it drops what it accepted for a task that is cancelled")
async def test_accept_cancelled_at_any_moment_loses_no_connection():
    loop, listener = asyncio.get_running_loop(), new_listener()
    for delay in range(5):
        waiting = await started(loop.sock_accept(listener))
        client = socket.create_connection(listener.getsockname())
        await turns(delay)
        waiting.cancel()
        await asyncio.wait([waiting])
        _, address = listener.accept() if waiting.cancelled() else waiting.result()
        assert address == client.getsockname()


async def test_accept_and_connect():
    loop, listener = asyncio.get_running_loop(), new_listener()
    accepting = await started(loop.sock_accept(listener))
    client = non_blocking(socket.socket())
    assert await loop.sock_connect(client, ("localhost", listener.getsockname()[1])) is None
    served, address = await accepting
    assert type(served) is socket.socket
    assert address == client.getsockname() == served.getpeername()
    assert (served.getblocking(), served.get_inheritable()) == (False, False)
    assert (loop.remove_reader(listener), loop.remove_writer(client)) == (False, False)


async def test_connect_fails_or_is_cancelled():
    loop = asyncio.get_running_loop()
    (bound := socket.socket()).bind(("127.0.0.1", 0))
    with pytest.raises(ConnectionRefusedError, match="Connect call failed"):
        await loop.sock_connect(non_blocking(socket.socket()), bound.getsockname())
    bound.listen(0)  # once its queue is full, further attempts go unanswered
    with socket.create_connection(bound.getsockname()), non_blocking(socket.socket()) as client:
        connecting = await started(loop.sock_connect(client, bound.getsockname()))
        connecting.cancel()
        await turns()
        assert (connecting.cancelled(), loop.remove_writer(client)) == (True, False)


@pytest.mark.parametrize("convert", [bytes, bytearray, memoryview])
async def test_sendall_while_receiving_on_the_same_socket(convert):
    loop, (near, far) = asyncio.get_running_loop(), tcp_pair()
    sent = noise(2_000_000)

    async def echo():
        while data := await recv(far, 1 << 16):
            await loop.sock_sendall(far, data)
        far.close()

    async def send():
        assert await loop.sock_sendall(near, convert(b"")) is None
        assert await loop.sock_sendall(near, convert(sent)) is None
        near.shutdown(socket.SHUT_WR)

    received, *_ = await asyncio.gather(read_to_eof(near), echo(), send())
    assert_same(received, sent)


async def test_cancelled_sendall_has_sent_a_prefix_and_sends_no_more():
    loop, (near, far) = asyncio.get_running_loop(), tcp_pair()
    sending = await started(loop.sock_sendall(near, sent := noise(2_000_000)))
    sending.cancel()
    receiving = asyncio.create_task(read_to_eof(far))
    await turns(50)
    assert (sending.cancelled(), loop.remove_writer(near)) == (True, False)
    near.close()
    received = await receiving
    assert 0 < len(received) < len(sent)
    assert_same(received, sent[: len(received)])


async def test_sendall_to_a_peer_that_leaves():
    near, far = tcp_pair()
    sending = await started(asyncio.get_running_loop().sock_sendall(near, bytes(2_000_000)))
    far.close()
    with pytest.raises(ConnectionError):
        await sending


@pytest.mark.parametrize(
    ("family", "host"), [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")]
)
async def test_datagram_calls_give_addresses(family, host):
    loop = asyncio.get_running_loop()
    sender, receiver = (non_blocking(socket.socket(family, socket.SOCK_DGRAM)) for _ in range(2))
    for sock in (sender, receiver):
        sock.bind((host, 0))
    waiting = await started(loop.sock_recvfrom(receiver, 4))
    for packet in (b"truncated", b"", b"into a part"):
        assert await loop.sock_sendto(sender, packet, receiver.getsockname()) == len(packet)
    origin, buffer = sender.getsockname(), bytearray(b"......")
    assert await waiting == (b"trun", origin)
    assert await loop.sock_recvfrom(receiver, 4) == (b"", origin)
    assert await loop.sock_recvfrom_into(receiver, buffer, nbytes=4) == (4, origin)
    assert buffer == b"into.."


async def test_sendto_waits_for_room(short_dir):
    loop = asyncio.get_running_loop()
    sender, receiver = (
        non_blocking(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) for _ in range(2)
    )
    receiver.bind(path := f"{short_dir}/r")
    packets = [bytes([number]) * 10_000 for number in range(100)]

    async def send():
        return [await loop.sock_sendto(sender, packet, path) for packet in packets]

    sending = await started(send())
    assert [await recv(receiver, 20_000) for _ in packets] == packets
    assert await sending == [10_000] * 100


async def test_bad_arguments():
    loop, (near, far) = asyncio.get_running_loop(), tcp_pair()
    secure = ssl.create_default_context().wrap_socket(socket.socket(), server_hostname="localhost")
    far.send(b"kept")
    for error, call in [
        (ValueError, lambda: loop.sock_recv(near, -1)),
        (TypeError, lambda: loop.sock_recv(near, "1")),
        (TypeError, lambda: loop.sock_recv(near)),
        (AttributeError, lambda: loop.sock_recv(near.fileno(), 1)),
        (TypeError, lambda: loop.sock_recv_into(near, b"read-only")),
        (ValueError, lambda: loop.sock_recvfrom_into(near, bytearray(1), 2)),
        (TypeError, lambda: loop.sock_sendall(near, "text")),
        (TypeError, lambda: loop.sock_recv(secure, 1)),
        (TypeError, lambda: loop.sock_sendall(secure, b"x")),
        (OSError, lambda: loop.sock_accept(near)),
    ]:
        with pytest.raises(error):
            await call()
    assert await loop.sock_recv(sock=near, n=0) == b""
    assert await loop.sock_recv(near, 16) == b"kept"


async def test_calls_are_lazy_coroutines():
    loop, (near, far) = asyncio.get_running_loop(), unix_pair()
    call = loop.sock_sendall(near, b"never sent")
    assert asyncio.iscoroutine(call)
    call.close()
    sending = loop.create_task(loop.sock_sendall(near, b"sent"))
    assert await asyncio.wait_for(loop.sock_recv(far, 16), 10) == b"sent"
    assert "sock_sendall" in repr(sending)


async def test_methods_of_a_socket_subclass_are_honoured():
    class Shouting(socket.socket):
        def recv(self, size):
            return super().recv(size).upper()

        def send(self, data):
            return super().send(data[:1])

    near, far = unix_pair()
    near = non_blocking(Shouting(fileno=near.detach()))
    waiting = await started(recv(near, 16))
    far.send(b"quiet")
    assert await waiting == b"QUIET"
    sending = asyncio.create_task(asyncio.get_running_loop().sock_sendall(near, b"abc"))
    await asyncio.sleep(0)
    assert far.recv(16) == b"a"
    await sending
    assert far.recv(16) == b"bc"


async def test_socket_of_a_transport_is_refused():
    near, _far = unix_pair()
    await attach(Recorder(), near)
    with pytest.raises(RuntimeError, match="is used by transport"):
        await recv(near, 1)


async def test_next_socket_with_the_same_number_is_watched_afresh():
    loop, numbers = asyncio.get_running_loop(), set()
    for _ in range(5):
        near, far = unix_pair()
        with near, far:
            numbers.add(near.fileno())
            loop.call_soon(far.send, b"fresh")
            assert await recv(near, 16) == b"fresh"
    assert len(numbers) == 1


async def test_socket_passes_from_sock_calls_to_a_reader_and_a_transport(until):
    loop, (near, far) = asyncio.get_running_loop(), unix_pair()
    loop.call_soon(far.send, b"abc")
    assert await recv(near, 1) == b"a"
    read = loop.create_future()
    loop.add_reader(near, lambda: (read.set_result(near.recv(1)), loop.remove_reader(near)))
    assert await read == b"b"
    protocol = await attach(Recorder(), near)
    await until(lambda: protocol.data == b"c")


async def test_connect_honours_a_patch_and_an_audit_hook():
    def refuse(event, args):
        if event == "socket.connect":
            raise PermissionError(args[1])

    loop = asyncio.get_running_loop()
    with socket.create_server(("127.0.0.1", 0)) as server, non_blocking(socket.socket()) as client:
        address = server.getsockname()
        patch = mock.patch.object(socket.socket, "connect", side_effect=KeyError)
        with patch, pytest.raises(KeyError):
            await loop.sock_connect(client, address)
        sys.addaudithook(refuse)
        with pytest.raises(PermissionError) as refusal:
            await loop.sock_connect(client, address)
        assert refusal.value.args == (address,)


async def test_connect_with_other_sockets_and_addresses():
    loop = asyncio.get_running_loop()
    with socket.create_server(("::1", 0), family=socket.AF_INET6) as server:
        address = server.getsockname()
        for blocking, place in [(False, address), (False, address[:2]), (True, address)]:
            with socket.socket(socket.AF_INET6) as client:
                client.setblocking(blocking)
                await loop.sock_connect(client, place)
                assert client.getpeername() == address
        with non_blocking(socket.socket()) as client, pytest.raises(socket.gaierror):
            await loop.sock_connect(client, address[:2])
    with non_blocking(socket.socket(type=socket.SOCK_DGRAM)) as client:
        await loop.sock_connect(client, ("127.0.0.1", 9))
        assert client.getpeername() == ("127.0.0.1", 9)


@pytest.mark.parametrize(
    ("method", "call", "args"),
    [
        ("recv", "sock_recv", [1]),
        ("recv_into", "sock_recv_into", [bytearray(1)]),
        ("recvfrom", "sock_recvfrom", [1]),
        ("recvfrom_into", "sock_recvfrom_into", [bytearray(1)]),
        ("send", "sock_sendall", [b"x"]),
        ("sendto", "sock_sendto", [b"x", ("127.0.0.1", 1)]),
        ("connect", "sock_connect", [("127.0.0.1", 1)]),
        ("accept", "sock_accept", []),
    ],
)
async def test_patch_on_the_socket_or_on_asyncios_loop_is_honoured(method, call, args):
    loop, (near, _far) = asyncio.get_running_loop(), tcp_pair()
    for owner, name in (socket.socket, method), (asyncio.SelectorEventLoop, call):
        with mock.patch.object(owner, name, side_effect=KeyError), pytest.raises(KeyError):
            await getattr(loop, call)(near, *args)


async def test_audit_hooks_see_the_addresses():
    loop, events = asyncio.get_running_loop(), []
    near, far = (non_blocking(socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)) for _ in range(2))
    far.bind(("::1", 0))
    address = far.getsockname()
    sys.addaudithook(lambda event, args: event.startswith("socket.") and events.append(args))
    await loop.sock_sendto(near, b"x", address[:2])
    await loop.sock_connect(near, address[:2])
    await loop.sock_connect(near, address)
    assert events == [(near, address[:2]), (near, address), (near, address)]


async def test_threads_run_while_a_socket_that_was_made_blocking_connects():
    def interrupt():
        while client.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] != TCP_SYN_SENT:
            time.sleep(0.001)
        client.shutdown(socket.SHUT_RDWR)

    listener = socket.create_server(("127.0.0.1", 0), backlog=0)  # which the first client fills
    with socket.create_connection(listener.getsockname()), non_blocking(socket.socket()) as client:
        os.set_blocking(client.fileno(), True)
        (thread := threading.Thread(target=interrupt)).start()
        with pytest.raises(ConnectionError):
            await asyncio.get_running_loop().sock_connect(client, listener.getsockname())
        thread.join()


@pytest.mark.parametrize("receive", [recv, recv_into])
async def test_socket_with_a_timeout_times_out(receive):
    near, _far = tcp_pair()
    near.settimeout(0.001)
    with pytest.raises(TimeoutError):
        await receive(near, 1)


async def test_blocking_socket_sends_all_before_another_task_can():
    loop, (near, far) = asyncio.get_running_loop(), tcp_pair()
    for sock in (near, far):
        sock.setblocking(True)
    parts = noise(500_000), noise(500_001)
    receiving = loop.run_in_executor(None, far.makefile("rb").read)
    await asyncio.gather(*(loop.sock_sendall(near, part) for part in parts))
    near.close()
    assert_same(await receiving, b"".join(parts))


async def test_datagram_that_waited_for_room_goes_in_the_turn_that_finds_it(short_dir):
    loop = asyncio.get_running_loop()
    sender, receiver = (
        non_blocking(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) for _ in range(2)
    )
    receiver.bind(path := f"{short_dir}/r")
    sender.connect(path)

    def until_it_blocks(call, argument):
        with contextlib.suppress(BlockingIOError):
            while True:
                call(argument)

    until_it_blocks(sender.send, b"filler")
    sending = await started(loop.sock_sendto(sender, b"first", path))
    until_it_blocks(receiver.recv, 16)
    await turns(2)
    await loop.sock_sendto(sender, b"second", path)
    await sending
    assert [receiver.recv(16), receiver.recv(16)] == [b"first", b"second"]
