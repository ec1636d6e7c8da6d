"""Forking while a loop runs, and leaving the interpreter while all is alive."""

import asyncio
import contextlib
import gc
import os
import signal
import threading
import traceback
import warnings

import pytest
from reliability.links import FLOOD, Party, both_lost, link
from support.waiting import until

pytestmark = pytest.mark.aioev_only


def in_a_child(action):
    """Fork, and return once the child has done this."""
    warnings.simplefilter("ignore")
    if (pid := os.fork()) == 0:
        try:
            action()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0


async def exchange(kind, tls):
    near, far = await link(kind, tls, Party(), Party())
    near.send(FLOOD)
    near.transport.close()
    await both_lost(near, far)
    assert len(far.received) == FLOOD


@pytest.mark.parametrize("child_does", ["own loop", "abort", "close the loop"])
@pytest.mark.parametrize("kind", ["tcp", "tls", "pipe"])
async def test_parent_loses_nothing_to_a_child_forked_in_a_callback(
    kind, child_does, tls, new_loop
):
    loop = asyncio.get_running_loop()

    def child():
        if child_does == "own loop":
            asyncio._set_running_loop(None)
            new_loop().run_until_complete(exchange(kind, tls))
            return
        near.transport.abort(), far.transport.abort()
        if child_does == "close the loop":
            loop._thread_id = None
            loop.close()
            gc.collect()

    def fork_once(party):
        party.hooks.clear()
        in_a_child(child)

    near, far = await link(kind, tls, Party(), Party(data=fork_once))
    near.send(FLOOD)
    near.transport.close()
    await both_lost(near, far)
    assert (len(far.received), far.hooks) == (FLOOD, {})
    assert await asyncio.to_thread(int, "1") == 1


def test_child_that_carries_on_with_the_loop_steals_no_event(new_loop, tls):
    def child():
        for party in (near, far):
            party.transport.abort()
        loop.run_until_complete(exchange("tcp", tls))
        threading.Timer(0.005, loop.call_soon_threadsafe, [loop.stop]).start()
        loop.run_forever()

    with contextlib.closing(new_loop()) as loop:
        near, far = loop.run_until_complete(link("tcp", tls, Party(), Party()))
        in_a_child(child)
        near.send(FLOOD)
        near.transport.close()
        loop.run_until_complete(both_lost(near, far))
        assert len(far.received) == FLOOD


async def test_fork_while_another_thread_keeps_its_loop_busy(new_loop, tls):
    def child():
        other.call_soon_threadsafe(int)  # This would hang if the fork had caught its lock held.
        other.stats()

    def spin():
        other.call_soon(spin)
        other.call_later(1, int).cancel()

    other = new_loop()
    other.call_soon(spin)
    thread = threading.Thread(target=other.run_forever)
    thread.start()
    for _ in range(10):
        in_a_child(child)
    other.call_soon_threadsafe(other.stop)
    thread.join()
    other.close()


async def test_signal_storm_loses_no_byte(tls):
    loop, signals = asyncio.get_running_loop(), []
    loop.add_signal_handler(signal.SIGALRM, signals.append, None)
    signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
    for kind in ("tcp", "tls", "pipe"):
        await exchange(kind, tls)
    await until(lambda: len(signals) > 20)
    signal.setitimer(signal.ITIMER_REAL, 0)


ALIVE_AT_EXIT = """
import asyncio, socket, ssl, sys, threading, time

class Echo(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport
        transport.write(b"ping")

    def data_received(self, data):
        self.transport.write(data)

    def __del__(self):
        try:
            self.transport.write(b"late")
            self.transport.close()
        except RuntimeError:  # The loop is closed.
            pass

async def fill(busy):
    loop = asyncio.get_running_loop()
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(LEAF)
    client = ssl.create_default_context(cafile=AUTHORITY)
    protocol = Echo if busy else asyncio.Protocol
    secure = {"ssl": client, "server_hostname": "localhost"}, {"ssl": server}
    for near_ssl, far_ssl in (({}, {}), secure):
        near, far = socket.socketpair()
        await asyncio.gather(
            loop.create_connection(protocol, sock=near, **near_ssl),
            loop.connect_accepted_socket(protocol, far, **far_ssl),
        )
    await loop.create_server(protocol, "127.0.0.1")
    await loop.create_datagram_endpoint(asyncio.DatagramProtocol, ("127.0.0.1", 0))
    loop.tasks = [loop.create_task(asyncio.sleep(100)) for _ in range(3)]

def pester(loop):
    while True:
        loop.call_soon_threadsafe(int)
        asyncio.all_tasks(loop)
        time.sleep(0.0001)

loops = [new_loop() for _ in range(4)]
for number, loop in enumerate(loops):
    loop.set_exception_handler(lambda *_: None)
    loop.run_until_complete(fill(busy=number % 2))
for loop in loops[:2]:
    threading.Thread(target=loop.run_forever, daemon=True).start()
threading.Thread(target=pester, args=(loops[1],), daemon=True).start()
loops[2].close()
loops[3].call_later(0.02, sys.exit, 7)
loops[3].run_forever()
"""


@pytest.mark.parametrize("attempt", range(3))
def test_exit_with_loops_tasks_connections_and_daemon_threads_alive(run_script, tls, attempt):
    names = f"\nLEAF, AUTHORITY = {tls.leaf_file!r}, {tls.authority_file!r}"
    result = run_script(names + ALIVE_AT_EXIT, "-X", "dev", "-W", "ignore")
    assert result.returncode == 7, result.stderr


def test_closing_the_loops_own_descriptors_is_an_exception(run_script):
    result = run_script("""
        import asyncio, errno, os
        loop = new_loop()
        os.closerange(3, 100)
        try:
            loop.run_until_complete(asyncio.sleep(0.01))
        except OSError as error:
            print(errno.errorcode[error.errno], flush=True)
        os._exit(0)
    """)
    assert result.stdout == "EBADF\n", result.stderr
