"""`aioev profile`. Stalls are made with time.sleep(), so only lower bounds are asserted."""

import json
import os
import signal
import sys
from contextlib import closing
from http.client import HTTPConnection

import pytest
import trustme

from aioev.cli.profile.findings import lag_percentile

needs_sampler = pytest.mark.skipif(
    not getattr(sys, "_is_gil_enabled", lambda: True)(), reason="the sampler needs the GIL"
)


def profile(shell, source, *options):
    shell.write("app.py", source)
    result = shell.aioev("profile", "--json", "out.json", *options, "app.py")
    return result, *read_report(shell)


def read_report(shell):
    report = json.loads(shell.read("out.json"))
    return report, {work["name"]: work for work in report["work"]}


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
    assert work.keys() == {"hog", "victim", "main", "(asyncio itself)"}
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
    assert work.keys() == {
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


@needs_sampler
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


def test_lag_is_what_an_event_at_a_random_moment_would_wait():
    turns = [(4.0, 1), (1.0, 2)]  # And four idle seconds.
    lags = [lag_percentile(turns, 10, rank) for rank in (30, 55, 70, 90)]
    assert lags == pytest.approx([0, 0.5, 1, 3])
