"""When write() returns, its bytes are on their way, unless the socket is full.

Loopback delivers during the sending call, so what has left can be read at once.
"""

import contextlib
import fcntl
import socket
import sys
import termios
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.protocols import Recorder, attach
from support.sockets import tcp_pair
from support.waiting import turns

UNSENT_BYTES = 0x894B  # SIOCOUTQNSD


def queue_length(sock, request):
    return int.from_bytes(fcntl.ioctl(sock, request, bytes(4)), sys.byteorder)


async def test_every_write_leaves_at_once_whatever_came_before():
    near, far = tcp_pair()
    transport = (await attach(Recorder(), near)).transport
    for parts in [*[3] * 20, 1, 3, 2, 5, *[2] * 20, 1]:
        for written in range(1, parts + 1):
            transport.write(b"part")
            assert transport.get_write_buffer_size() == queue_length(near, UNSENT_BYTES) == 0
            assert queue_length(far, termios.FIONREAD) == 4 * written
        await turns(2)
        assert far.recv(100) == b"part" * parts


@pytest.mark.parametrize("ending", ["close", "abort", "write_eof"])
async def test_ending_sends_a_short_reply_first(ending):
    near, far = tcp_pair()
    transport = (await attach(Recorder(), near)).transport
    transport.pause_reading()
    far.send(b"unread input turns a close into a reset")
    transport.write(b"last words")
    getattr(transport, ending)()
    await turns()
    assert far.recv(100) == b"last words"


@pytest.mark.parametrize("option", ["TCP_NODELAY", "TCP_CORK"])
@pytest.mark.parametrize("value", [0, 1])
async def test_the_users_socket_options_stay_as_they_were(option, value):
    near, _far = tcp_pair()
    transport = (await attach(Recorder(), near)).transport
    near.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
    transport.write(b"short")
    await turns()
    assert near.getsockopt(socket.IPPROTO_TCP, getattr(socket, option)) == value


@pytest.mark.parametrize("secure", [False, True], ids=["tcp", "tls"])
@pytest.mark.parametrize("ending", ["os._exit(0)", "os.execv('/bin/true', ['true'])"])
def test_written_bytes_survive_the_end_of_the_process(run_script, tls, secure, ending):
    """A heartbeat of the peer is still unread, so the kernel drops whatever it has not sent."""
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(15)
        received = pool.submit(receive_with_heartbeat, listener, tls.server if secure else None)
        done = run_script(f"""
            import asyncio, os, select, ssl

            async def main():
                context = ssl._create_unverified_context() if {secure} else None
                _, writer = await asyncio.open_connection(*{listener.getsockname()}, ssl=context)
                for _ in range(6):
                    for part in b"a", b"b", b"c":
                        writer.write(part)
                    await asyncio.sleep(0)
                writer.transport.pause_reading()
                writer.write(b"?")
                select.select([writer.get_extra_info("socket")], [], [])
                writer.write(b"last")
                writer.close()
                {ending}

            new_loop().run_until_complete(main())
        """)
        assert done.returncode == 0, done.stderr
        assert received.result() == b"abc" * 6 + b"?last"


def receive_with_heartbeat(listener, context):
    peer, received = listener.accept()[0], b""
    if context:
        peer = context.wrap_socket(peer, server_side=True)
    with peer, contextlib.suppress(OSError):
        while data := peer.recv(100):
            received += data
            if data.endswith(b"?"):
                # Under TLS the unread session tickets serve too, and the child may be gone already.
                with contextlib.suppress(OSError):
                    peer.sendall(b"heartbeat")
    return received
