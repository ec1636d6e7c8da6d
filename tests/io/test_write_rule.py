"""When write() returns, its bytes are in the kernel; by the end of the turn they have left.

aioev tells the kernel that more is coming when a connection has a habit of several writes a
turn. These tests form that habit and then break it. Loopback delivers during the sending call,
so what has left can be read at once.
"""

import asyncio
import fcntl
import socket
import struct
import sys
import termios

import pytest
from support.protocols import Recorder, attach
from support.sockets import tcp_pair
from support.waiting import run_one_turn, turns

UNSENT_BYTES = 0x894B  # SIOCOUTQNSD


def queue_length(sock, request):
    return int.from_bytes(fcntl.ioctl(sock, request, bytes(4)), sys.byteorder)


def data_segments_sent(sock):
    info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256)
    return struct.unpack_from("I", info, 156)[0]  # tcpi_data_segs_out


class Connection:
    @classmethod
    async def in_the_habit(cls):
        self = cls()
        self.near, self.far = tcp_pair()
        self.transport = (await attach(Recorder(), self.near)).transport
        for _ in range(20):
            await self.reply(3)
        return self

    async def reply(self, parts):
        for _ in range(parts):
            self.transport.write(b"part")
        await turns(2)
        assert queue_length(self.near, UNSENT_BYTES) == 0
        assert self.receive() == b"part" * parts

    def receive(self):
        self.far.settimeout(5)
        return self.far.recv(1 << 16)


@pytest.mark.aioev_only
async def test_habitual_parts_leave_as_one_packet():
    connection = await Connection.in_the_habit()
    before = data_segments_sent(connection.near)
    for _ in range(10):
        await connection.reply(3)
    assert data_segments_sent(connection.near) - before == 10


async def test_last_habitual_write_sends_everything_at_once():
    connection = await Connection.in_the_habit()
    for _ in range(3):
        connection.transport.write(b"part")
        assert connection.transport.get_write_buffer_size() == 0
    assert queue_length(connection.near, UNSENT_BYTES) == 0
    connection.transport.write(b"extra")
    assert queue_length(connection.near, UNSENT_BYTES) == 0
    assert queue_length(connection.far, termios.FIONREAD) == 17


async def test_any_sequence_of_write_counts_leaves_nothing_behind():
    connection = await Connection.in_the_habit()
    for parts in [1, 3, 2, 5, *[2] * 20, 1, *[4] * 20, 3, 1]:
        await connection.reply(parts)  # checks what arrived
    assert connection.transport.get_write_buffer_size() == 0


async def test_after_a_wrong_guess_writes_leave_at_once():
    connection = await Connection.in_the_habit()
    await connection.reply(1)
    for _ in range(3):
        connection.transport.write(b"part")
        assert queue_length(connection.near, UNSENT_BYTES) == 0


@pytest.mark.parametrize("ending", ["close", "abort", "write_eof"])
async def test_ending_sends_a_short_reply_first(ending):
    connection = await Connection.in_the_habit()
    connection.transport.pause_reading()
    connection.far.send(b"unread input turns a close into a reset")
    connection.transport.write(b"last words")
    getattr(connection.transport, ending)()
    await turns()
    assert connection.receive() == b"last words"


@pytest.mark.parametrize("leave", ["stop", "exit", "outside a turn"])
def test_nothing_waits_while_the_loop_is_not_running(new_loop, leave):
    with asyncio.Runner(loop_factory=new_loop) as runner:
        loop, connection = runner.get_loop(), runner.run(Connection.in_the_habit())
        if leave == "outside a turn":
            connection.transport.write(b"short")
        else:
            loop.call_soon(connection.transport.write, b"short")
        if leave == "stop":
            run_one_turn(loop)
        elif leave == "exit":
            loop.call_soon(sys.exit)
            with pytest.raises(SystemExit):
                loop.run_forever()
        assert queue_length(connection.near, UNSENT_BYTES) == 0
        assert connection.receive() == b"short"


@pytest.mark.parametrize("option", ["TCP_NODELAY", "TCP_CORK"])
@pytest.mark.parametrize("value", [0, 1])
async def test_the_users_socket_options_stay_as_they_were(option, value):
    connection = await Connection.in_the_habit()
    sock = connection.transport.get_extra_info("socket")
    sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
    connection.transport.write(b"short")
    await turns()
    assert sock.getsockopt(socket.IPPROTO_TCP, getattr(socket, option)) == value


def test_written_bytes_survive_a_sudden_exit(run_script):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        done = run_script(f"""
            import asyncio, os

            async def main():
                _, writer = await asyncio.open_connection(*{listener.getsockname()})
                for _ in range(20):
                    for part in b"a", b"b", b"c":
                        writer.write(part)
                    await asyncio.sleep(0)
                writer.write(b"last words")
                os._exit(0)

            new_loop().run_until_complete(main())
        """)
        assert done.returncode == 0, done.stderr
        with listener.accept()[0] as peer, peer.makefile("rb") as stream:
            assert stream.read() == b"abc" * 20 + b"last words"
