"""gevent, PySocks and test tools put a class of their own in the place of socket.socket."""

import subprocess
import sys

import pytest

PROGRAM = """
import asyncio, pkgutil, socket, sys

class Wrapper:
    '''Like gevent's, it holds a socket and is none itself.'''
    def __init__(self, *args, real=socket.socket, **keywords):
        self.inner = real(*args, **keywords)
    def __getattr__(self, name):
        return getattr(self.inner, name)

async def main():
    loop = asyncio.get_running_loop()
    near, far = socket.socketpair()
    far.setblocking(False)
    reader, writer = await asyncio.open_connection(sock=near)
    writer.write(b"ping")
    await loop.sock_sendall(far, await loop.sock_recv(far, 4))
    print(type(near).__name__, await reader.read(4))
    writer.close()

if sys.argv[2] == "after":
    pkgutil.resolve_name(sys.argv[1])
socket.socket = Wrapper
with asyncio.Runner(loop_factory=pkgutil.resolve_name(sys.argv[1])) as runner:
    runner.run(main())
"""


@pytest.mark.usefixtures("new_loop")
@pytest.mark.parametrize("moment", ["before", "after"])
def test_socket_class_replaced_before_or_after_the_import(loop_spec, moment):
    command = [sys.executable, "-c", PROGRAM, loop_spec, moment]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Wrapper b'ping'\n", "")
