"""Loopback sockets."""

import asyncio
import socket
import struct


def tcp_pair():
    """Two connected, non-blocking loopback sockets.

    Their kernel buffers are small, so a megabyte always needs partial writes.
    """
    with socket.socket() as listener:
        near = socket.socket()
        for sock in (listener, near):
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 128 * 1024)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 * 1024)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        near.connect(listener.getsockname())
        far, _ = listener.accept()
    return non_blocking(near), non_blocking(far)


def unix_pair(kind=socket.SOCK_STREAM):
    pair = socket.socketpair(type=kind)
    for sock in pair:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 128 * 1024)
    return tuple(map(non_blocking, pair))


def non_blocking(sock):
    sock.setblocking(False)
    return sock


def reset_on_close(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


async def read_to_eof(sock):
    loop = asyncio.get_running_loop()
    data = bytearray()
    while chunk := await loop.sock_recv(sock, 1 << 16):
        data += chunk
    return bytes(data)
