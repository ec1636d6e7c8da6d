"""Each stall gets its true cause. A loaded machine may add stalls, and lengthen these."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
import time

import nest_asyncio2
import pytest
from support import stalls

import aioev

pytestmark = pytest.mark.aioev_only
needs_gil = pytest.mark.skipif(not stalls.HAS_GIL, reason="there is no GIL")


def longest_stall(records, main, *, unless="starved"):
    aioev.monitor(0.1)
    aioev.run(main)
    print(*(record.getMessage() for record in records), sep="\n")  # for a failure's report
    found = [record.stall for record in records if record.stall["cause"] != unless]
    return max(found, key=lambda stall: stall["seconds"])


def test_the_four_causes(records):
    async def main():
        await stalls.cause_each()
        return asyncio.get_running_loop().health()

    aioev.monitor(0.1)
    health = aioev.run(main())
    stalls.assert_true_causes([record.stall for record in records])
    assert health.stalls >= len(stalls.CAUSES) and health.stall_time >= 2.5 * stalls.SECONDS
    assert health.collector_time >= stalls.SECONDS
    assert health.gil_time >= stalls.SECONDS / 2 if stalls.HAS_GIL else health.gil_time == 0


@needs_gil
@pytest.mark.parametrize("user", [None, 65534], ids=["as it started", "after setuid"])
@pytest.mark.parametrize("cause", ["blocking", "gil"])
def test_a_step_that_sleeps_while_another_thread_has_the_gil(records, cause, user):
    """It is the holder's fault only from the moment that the step could have gone on."""
    if user and os.geteuid() != 0:
        pytest.skip("needs root")

    async def main():
        if user:
            os.setuid(user)
        thread = stalls.in_a_thread(stalls.hog)
        time.sleep(stalls.SECONDS + 0.02 if cause == "blocking" else 0.03)
        thread.join()

    assert longest_stall(records, main())["cause"] == cause


def test_a_lock_is_a_blocking_call(records):
    async def main():
        threading.Event().wait(stalls.SECONDS)

    stall = longest_stall(records, main())
    assert (stall["cause"], stall["seen_at"][0]["name"].rpartition(".")[2]) == ("blocking", "main")


@needs_gil
@pytest.mark.parametrize(
    ("work", "cause"), [(stalls.hog, "gil"), (stalls.collect_slowly, "collector")]
)
def test_another_thread_is_noticed_while_the_loop_has_nothing_to_do(records, work, cause):
    async def main():
        loop = asyncio.get_running_loop()
        done = loop.create_future()
        stalls.in_a_thread(lambda: (work(), loop.call_soon_threadsafe(done.set_result, None)))
        await done

    assert longest_stall(records, main())["cause"] == cause


@needs_gil
def test_many_short_waits_for_the_gil_add_up(records):
    def compute():
        while not done:
            pass

    async def main():
        nonlocal done
        await asyncio.sleep(0.01)
        threading.Thread(target=compute).start()
        until = time.monotonic() + stalls.SECONDS
        while time.monotonic() < until:
            time.sleep(0.0001)
        done = True

    done = False
    stall = longest_stall(records, main())
    assert (stall["cause"], stall["stack"][-1]["name"].rpartition(".")[2]) == ("gil", "compute")


@needs_gil
def test_a_gil_that_cannot_be_found_costs_only_the_holders_name(records):
    sys.getswitchinterval = lambda: 123.0  # By which it is recognised.
    with pytest.warns(RuntimeWarning, match="cannot see this Python's GIL"):
        stall = longest_stall(records, stalls.gil())
    assert stall["cause"] in ("gil", "blocking") and stall["thread"] is None


def test_a_nested_run_is_no_stall_of_the_step_around_it(records):
    async def inner():
        await asyncio.sleep(0.5)
        await stalls.blocking()

    async def main():
        nest_asyncio2.apply()
        asyncio.get_running_loop().run_until_complete(inner())

    assert longest_stall(records, main())["name"].endswith(".inner")


def test_time_without_a_cpu_is_not_the_steps_fault(records):
    """Stopping the process stands for a machine that does not schedule it."""
    waker = subprocess.Popen(
        ["sh", "-c", f"read _; sleep 0.5; kill -CONT {os.getpid()}"], stdin=subprocess.PIPE
    )

    async def main():
        await asyncio.sleep(0)
        waker.stdin.close()
        os.kill(os.getpid(), signal.SIGSTOP)

    with waker:
        assert longest_stall(records, main(), unless=None)["cause"] == "starved"


@needs_gil
def test_lag_agrees_with_what_a_client_sees():
    client = """if True:
        import os, time
        worst = 0
        while True:
            start = time.monotonic()
            os.write(0, b"?")
            if os.read(0, 1) != b"!":
                break
            worst = max(worst, time.monotonic() - start)
            time.sleep(0.005)
        print(worst)
    """

    async def main(ours):
        loop = asyncio.get_running_loop()
        await loop.sock_recv(ours, 1)
        before = loop.health().lag
        thread, last_replies = stalls.in_a_thread(lambda: stalls.hog(0.6)), 2
        while last_replies:
            await loop.sock_sendall(ours, b"!")
            await loop.sock_recv(ours, 1)
            last_replies -= not thread.is_alive()
        return loop.health().lag - before

    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    aioev.monitor(10)
    argv = [sys.executable, "-S", "-c", client]
    with subprocess.Popen(argv, stdin=theirs, stdout=subprocess.PIPE) as process:
        with ours, theirs:
            lag = aioev.run(main(ours))
        worst = float(process.stdout.read())
    assert lag.max >= 0.3 and 0.5 <= lag.max / worst <= 2


def test_a_timer_that_fires_late_is_lag():
    async def main():
        loop = asyncio.get_running_loop()
        script = f"read _; kill -STOP {os.getpid()}; sleep 0.8; kill -CONT {os.getpid()}"
        with subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE) as stopper:
            stopper.stdin.close()
            while stopper.poll() is None:
                await asyncio.sleep(0.05)
        await asyncio.sleep(0)
        return loop.health().lag.max

    aioev.monitor(10)
    assert aioev.run(main()) >= 0.6
