"""`aioev profile`. Stalls are made with time.sleep(), so only lower bounds are asserted."""

import json
import os
import signal
import sys
from contextlib import closing
from http.client import HTTPConnection

import pytest
import trustme
from support.versions import needs


def profile(shell, source, *options):
    shell.write("app.py", source)
    result = shell.aioev("profile", "--json", "out.json", *options, "app.py")
    return result, *read_report(shell)


def read_report(shell):
    report = json.loads(shell.read("out.json"))
    return report, {work["name"]: work for work in report["work"]}


def programs_own(work):
    """A collection, or a wait for the GIL, may come at any time."""
    return work.keys() - {"(garbage collector)", "(waiting for the GIL)"}


def test_a_blocking_call(shell):
    source = """
    import asyncio, sys, time

    async def fetch():
        await asyncio.sleep(0)

    async def hog():
        await fetch()
        time.sleep(0.2)

    async def victim():
        await asyncio.sleep(0.05)

    async def main():
        await asyncio.gather(victim(), asyncio.wait_for(hog(), 60))
        sys.exit(3)

    asyncio.run(main())
    """
    result, report, work = profile(shell, source, "--trace", "trace.json")
    assert (result.returncode, result.stderr) == (3, "")
    assert programs_own(work) == {"hog", "victim", "main", "(asyncio itself)"}
    hog = work["hog"]
    assert (hog["file"], hog["line"], hog["steps"]) == (str(shell.folder / "app.py"), 6, 2)
    assert 0.2 <= hog["longest_step_seconds"] <= hog["held_seconds"] <= report["busy_seconds"]
    held = [row["held_seconds"] for row in report["work"]]
    assert held == sorted(held, reverse=True)
    assert report["lag_seconds"]["max"] >= 0.2 and 0 < report["busy_share"] <= 1
    assert "resumed from app.py:4 in fetch: await asyncio.sleep(0)" in result.stdout
    assert "\x1b" not in result.stdout and "dropped" not in result.stdout

    events = json.loads(shell.read("trace.json"))["traceEvents"]
    steps = [event for event in events if event["ph"] == "X"]
    assert len(steps) == sum(row["steps"] for row in report["work"])
    assert any(step["name"] == "hog" and step["dur"] >= 200_000 for step in steps)


def test_a_late_timer_is_time_spent_waiting(shell):
    source = """
    import asyncio, time

    def expired(): pass

    async def victim():
        asyncio.get_running_loop().call_soon(time.sleep, 0.1)
        await asyncio.sleep(0.01)
        asyncio.get_running_loop().call_at(0, expired)
        await asyncio.sleep(0.001)

    asyncio.run(victim())
    """
    _, report, work = profile(shell, source)
    assert work["time.sleep"]["held_seconds"] >= 0.1
    assert work["victim"]["waiting_seconds"] >= 0.09
    assert work["expired"]["waiting_seconds"] <= report["running_seconds"]


@pytest.mark.parametrize("setting", ["", "PYTHONASYNCIODEBUG", "AIOEV_STOCK_TASKS"])
def test_work_is_named_by_the_users_code(shell, setting):
    source = """
    import asyncio, functools

    def logged(function):
        @functools.wraps(function)
        async def wrapper():
            await function()
        return wrapper

    @logged
    async def decorated(): await asyncio.sleep(0)
    async def in_stock_task(): await asyncio.sleep(0.001)
    def with_partial(argument): pass
    def cancelled(): pass
    def when_done(future): pass

    class Callable:
        def __call__(self): pass

    class Stream(asyncio.Protocol):
        def connection_made(self, transport): transport.write(b"x")
        def data_received(self, data): received.set()

    async def main():
        loop = asyncio.get_running_loop()
        loop.call_soon(functools.partial(with_partial, 1))
        loop.call_soon_threadsafe(Callable())
        loop.call_soon(cancelled).cancel()
        task = asyncio.Task(in_stock_task())
        task.add_done_callback(when_done)
        await asyncio.gather(task, decorated())
        server = await loop.create_server(Stream, "127.0.0.1", 0)
        await loop.create_connection(Stream, *server.sockets[0].getsockname())
        await received.wait()

    received = asyncio.Event()
    asyncio.run(main())
    """
    shell.env |= {setting: "1"} if setting else {}
    _, _, work = profile(shell, source)
    assert programs_own(work) == {
        *("main", "decorated", "in_stock_task", "with_partial", "when_done", "Callable.__call__"),
        *("Stream.connection_made", "Stream.data_received", "(asyncio itself)"),
    }
    assert work["in_stock_task"]["steps"] == work["decorated"]["steps"] == 2


def test_tls_datagrams_and_pipes_are_named_by_their_protocols(shell):
    source = """
    import asyncio, os, ssl

    class Secure(asyncio.BufferedProtocol):
        def connection_made(self, transport): transport.write(b"x")
        def get_buffer(self, hint): return bytearray(10)
        def buffer_updated(self, count): received.put_nowait(count)

    class Datagram(asyncio.DatagramProtocol):
        def datagram_received(self, data, address): received.put_nowait(data)

    class Pipe(asyncio.Protocol):
        def data_received(self, data): received.put_nowait(data)

    async def main():
        loop = asyncio.get_running_loop()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("server.pem")
        server = await loop.create_server(Secure, "127.0.0.1", 0, ssl=context)
        address = server.sockets[0].getsockname()
        await loop.create_connection(Secure, *address, ssl=ssl._create_unverified_context())
        transport, _ = await loop.create_datagram_endpoint(Datagram, ("127.0.0.1", 0))
        transport.sendto(b"x", transport.get_extra_info("sockname"))
        reading, writing = os.pipe()
        os.write(writing, b"x")
        await loop.connect_read_pipe(Pipe, open(reading, "rb"))
        for _ in range(4):
            await received.get()

    received = asyncio.Queue()
    asyncio.run(main())
    """
    certificate = trustme.CA().issue_cert("localhost")
    certificate.private_key_and_cert_chain_pem.write_to_path(shell.folder / "server.pem")
    _, _, work = profile(shell, source)
    assert {"Secure.buffer_updated", "Datagram.datagram_received", "Pipe.data_received"} <= set(
        work
    )


@pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks came in 3.12")
def test_an_eager_step_is_not_charged_to_its_parent(shell):
    source = """
    import asyncio, time

    async def child(): time.sleep(0.1)

    async def main():
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
        await asyncio.create_task(child())

    asyncio.run(main())
    """
    _, report, work = profile(shell, source)
    assert work["child"]["held_seconds"] >= 0.1
    assert work["child"]["held_seconds"] + work["main"]["held_seconds"] <= report["busy_seconds"]


def test_workers_and_threads_add_up(shell):
    source = """
    import asyncio, multiprocessing, threading, warnings

    async def job(): pass
    def work(): asyncio.run(job())

    if __name__ == "__main__":
        warnings.simplefilter("always")
        work()
        for method in ("fork", "spawn"):
            worker = multiprocessing.get_context(method).Process(target=work)
            worker.start()
            worker.join()
        threading.Thread(target=work).start()
    """
    result, report, work = profile(shell, source)
    assert (work["job"]["steps"], report["processes"], report["threads"]) == (4, 3, 4)
    assert result.stderr == ""


def test_a_long_trace_drops_events_but_no_totals(shell):
    source = """
    import asyncio, time
    import aioev.cli.profile.recording
    aioev.cli.profile.recording.TRACE_EVENTS = 100

    async def main():
        time.sleep(0.002)
        for _ in range(1000):
            await asyncio.sleep(0)

    asyncio.run(main())
    """
    result, report, work = profile(shell, source, "--trace", "trace.json")
    assert work["main"]["steps"] == 1001 and "dropped" in result.stdout
    assert report["dropped_events"] == sum(row["steps"] for row in report["work"]) - 100
    _, first, *others = json.loads(shell.read("trace.json"))["traceEvents"]
    assert first["dur"] >= 2000 and 100 <= len(others) < 200


def test_endless_new_code_fills_a_table_of_fixed_size(shell):
    source = """
    import asyncio

    async def main():
        for _ in range(20_000):
            function = lambda: None
            function.__code__ = function.__code__.replace()
            asyncio.get_running_loop().call_soon(function)
        await asyncio.sleep(0)

    asyncio.run(main())
    """
    _, _, work = profile(shell, source)
    assert work["main.<locals>.<lambda>"]["steps"] + work["(other work)"]["steps"] >= 20_000


def test_ctrl_c_on_uvicorn_names_a_handler_that_never_awaits(shell, port):
    source = """
    import time

    async def app(scope, receive, send):
        time.sleep(0.3)
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body"})
    """
    shell.write("app.py", source)
    uvicorn = f"-m uvicorn app:app --loop {{loop}} --lifespan off --port {port}"
    process = shell.start("profile", "--json", "out.json", *uvicorn.split())
    assert any("Uvicorn running" in line for line in process.stderr)
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/")
        assert connection.getresponse().status == 200
    os.killpg(process.pid, signal.SIGINT)
    result = shell.finish(process)
    assert "blocked at   app.py:4 in app: time.sleep(0.3)" in result.stdout
    assert read_report(shell)[1]["app"]["held_seconds"] >= 0.3
    assert "Finished server" in result.stderr


def test_sigterm_reports_the_step_that_never_ends(shell):
    source = """
    import asyncio, time

    async def stuck():
        print(flush=True)
        while True:
            time.sleep(0.01)

    asyncio.run(stuck())
    """
    shell.write("app.py", source)
    process = shell.start("profile", "app.py")
    process.stdout.readline()
    process.terminate()
    result = shell.finish(process)
    assert result.returncode == 128 + signal.SIGTERM and "stuck" in result.stdout


def test_another_loop_gives_no_report(shell):
    source = "import asyncio; asyncio.SelectorEventLoop().run_until_complete(asyncio.sleep(0))"
    result = shell.aioev("profile", "-c", source)
    assert (result.returncode, result.stdout) == (1, "")
    assert "another loop" in result.stderr and "nothing was recorded" in result.stderr


def test_time_suspended_is_added_up_by_the_users_await(shell):
    source = """
    import asyncio, contextlib, os

    @contextlib.asynccontextmanager
    async def borrow():
        async with pool:
            yield

    async def request():
        async with borrow():
            await asyncio.sleep(0.05)

    async def forgotten():
        await asyncio.Event().wait()

    async def main():
        task = asyncio.create_task(forgotten())
        await asyncio.gather(*(request() for _ in range(5)))
        os._exit(0)

    pool = asyncio.Semaphore()
    asyncio.run(main())
    """
    result, report, _ = profile(shell, source)
    waits = {wait["name"]: wait for wait in report["waits"]}
    assert (waits["borrow"]["source"], waits["borrow"]["suspensions"]) == ("async with pool:", 4)
    assert waits["borrow"]["suspended_seconds"] >= 0.05 * (1 + 2 + 3)
    assert (waits["request"]["line"], waits["request"]["suspensions"]) == (10, 5)
    assert waits["forgotten"]["longest_seconds"] >= 0.2
    assert "borrow" in result.stdout.partition("Where tasks waited")[2]


@pytest.mark.parametrize(
    "startup",
    ["import slow", "time.sleep(0.6); await asyncio.start_server(print, '127.0.0.1', 0)"],
    ids=["import", "server"],
)
def test_start_up_is_kept_out_of_the_lag(shell, startup):
    source = f"""
    import asyncio, time

    async def steady(): time.sleep(0.02)

    async def main():
        {startup}
        await asyncio.create_task(steady())

    asyncio.run(main())
    """
    shell.write("slow.py", "import time; time.sleep(0.6)")
    result, report, work = profile(shell, source)
    early = report["startup"]
    assert early["lag_seconds"]["max"] >= 0.6 and work["main"]["held_seconds"] >= 0.6
    assert 0.02 <= report["lag_seconds"]["max"] <= report["running_seconds"] - early["seconds"]
    assert {stall["name"] for stall in report["stalls"] if stall["startup"]} >= {"main"}
    assert "steady" not in {row["name"] for row in early["work"]}
    assert "Start-up took" in result.stdout


@needs("asyncpg")
def test_cython_callables_have_their_own_names(shell):
    source = """
    import asyncio
    from asyncpg.protocol import protocol

    async def main():
        asyncio.get_running_loop().call_soon(protocol.Protocol.is_closed)
        await asyncio.sleep(0)

    asyncio.run(main())
    """
    assert "BaseProtocol.is_closed" in profile(shell, source)[2]


@needs("gevent")
def test_a_program_under_gevent_ends(shell):
    source = """
    from gevent import monkey; monkey.patch_all()
    import asyncio, ctypes

    async def main():
        await asyncio.sleep(0.01)
        ctypes.CDLL(None).usleep(200_000)

    asyncio.run(main())
    """
    shell.env["AIOEV_MONITOR"] = "0.1"
    result, report, _ = profile(shell, source)
    assert (result.returncode, report["stalls"][0]["cause"]) == (0, "blocking")
    assert "usleep" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize("work", ["stick()", "asyncio.run(stick_in_a_loop())"])
def test_terminate_ends_a_worker_that_is_stuck_in_c(shell, work):
    source = f"""
    import asyncio, ctypes, multiprocessing, os, signal

    def stick():
        mutex, libc = ctypes.create_string_buffer(64), ctypes.PyDLL(None)
        libc.write(writing, b"x", 1)
        libc.pthread_mutex_lock(mutex), libc.pthread_mutex_lock(mutex)

    async def stick_in_a_loop(): stick()

    async def main():
        worker = multiprocessing.get_context("fork").Process(target=lambda: {work})
        worker.start()
        os.read(reading, 1)
        await asyncio.sleep(0.1)
        worker.terminate()
        worker.join(30)
        worker.kill()
        assert worker.exitcode == -signal.SIGTERM

    reading, writing = os.pipe()
    asyncio.run(main())
    """
    result, _, _ = profile(shell, source)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_program_may_drop_its_privileges(shell):
    source = """
    import asyncio, os, time

    async def main(): time.sleep(0.1)

    loop = asyncio.new_event_loop()
    os.setuid(65534)
    loop.run_until_complete(main())
    """
    result, report, _ = profile(shell, source)
    assert (result.returncode, result.stderr) == (0, "")
    assert ("main", "blocking") in {(stall["name"], stall["cause"]) for stall in report["stalls"]}


def test_a_program_that_can_write_no_file_is_recorded(shell):
    """As on a full disk."""
    source = """
    import asyncio, resource

    async def main(): resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    asyncio.run(main())
    """
    result, _, work = profile(shell, source)
    assert (result.returncode, result.stderr) == (0, "") and "main" in work


def test_a_child_that_carries_on_with_the_running_loop(shell):
    source = """
    import asyncio, os, time

    def in_the_child():
        time.sleep(0.05)
        loop.stop()

    def fork():
        if pid := os.fork():
            os.waitpid(pid, 0)
            loop.stop()
        else:
            loop.call_soon(in_the_child)

    loop = asyncio.new_event_loop()
    loop.call_soon(fork)
    loop.run_forever()
    """
    _, report, work = profile(shell, source)
    assert (report["processes"], work["fork"]["steps"]) == (2, 1)
    assert work["in_the_child"]["held_seconds"] >= 0.05


def test_a_program_that_daemonises_is_told_so(shell):
    source = """
    import asyncio, os, sys
    if os.fork():
        sys.exit()
    os.setsid()
    sys.stdin.read()
    asyncio.run(asyncio.sleep(0))
    """
    shell.write("app.py", source)
    process = shell.start("profile", "app.py")
    assert "daemonised" in process.stderr.readline()
    result = shell.finish(process, input="")
    assert (result.returncode, result.stderr) == (1, "")
