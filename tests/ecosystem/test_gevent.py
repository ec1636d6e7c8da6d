"""After gevent's patch_all(), threads are greenlets, and the loop must let them run."""

import subprocess
import sys

import pytest

PROGRAM = """
from gevent import monkey
monkey.patch_all()
import asyncio, gevent, pkgutil, socket, sys, threading, time

# On 3.14, asyncio.to_thread() sets a greenlet's result without a wake-up, and hangs on any loop.
def to_thread(function, argument):
    loop = asyncio.get_running_loop()
    done = loop.create_future()
    work = lambda: loop.call_soon_threadsafe(done.set_result, function(argument))
    threading.Thread(target=work).start()
    return done

async def echo(reader, writer):
    writer.write(await reader.readline())
    writer.close()

def call(address):
    with socket.create_connection(address) as sock:
        sock.sendall(b"hello\\n")
        return sock.recv(100)

async def main():
    print(await to_thread(time.sleep, 0.01))
    async with await asyncio.start_server(echo, "127.0.0.1", 0) as server:
        print(await to_thread(call, server.sockets[0].getsockname()))
    greenlet = gevent.spawn_later(0.01, int)
    while not greenlet.ready():
        await asyncio.sleep(float(sys.argv[2]))

with asyncio.Runner(loop_factory=pkgutil.resolve_name(sys.argv[1])) as runner:
    runner.run(main())
"""


@pytest.mark.parametrize("pause", ["0", "0.001"], ids=["busy", "sleeping"])
def test_threads_sockets_and_greenlets_run_beside_the_loop(new_loop, loop_spec, pause):
    command = [sys.executable, "-c", PROGRAM, loop_spec, pause]
    result = subprocess.run(command, capture_output=True, text=True, timeout=15)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == "None\nb'hello\\n'\n"
