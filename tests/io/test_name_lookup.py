import asyncio
import gc
import locale
import os
import platform
import socket
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from support.waiting import run_one_turn, until


def forbid_the_executor():
    loop, executor = asyncio.get_running_loop(), ThreadPoolExecutor()
    executor.shutdown()
    loop.set_default_executor(executor)
    return loop


async def test_answers_are_those_of_the_socket_module():
    loop = asyncio.get_running_loop()
    for host in ("127.0.0.1", b"127.0.0.1", "::1", "127.1", "localhost", None):
        for port in (80, "80", 0, "http"):
            for options in (
                {},
                {"type": socket.SOCK_STREAM},
                {"type": socket.SOCK_DGRAM, "proto": socket.IPPROTO_UDP},
                {"family": socket.AF_INET},
                {"family": socket.AF_INET6, "flags": socket.AI_NUMERICHOST},
                {"flags": socket.AI_PASSIVE | socket.AI_CANONNAME},
            ):
                answers = await asyncio.gather(
                    loop.getaddrinfo(host, port, **options),
                    asyncio.to_thread(socket.getaddrinfo, host, port, **options),
                    return_exceptions=True,
                )
                assert repr(answers[0]) == repr(answers[1])


async def test_getnameinfo():
    flags = socket.NI_NUMERICHOST | socket.NI_NUMERICSERV
    loop = asyncio.get_running_loop()
    assert await loop.getnameinfo(("127.0.0.1", 80), flags) == ("127.0.0.1", "80")


async def test_name_is_looked_up_in_an_executor_that_the_program_sets():
    with pytest.raises(RuntimeError, match="after shutdown"):
        await forbid_the_executor().getaddrinfo("localhost", 80)


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
async def test_numeric_address_is_served_and_dialled_without_the_executor(host):
    server = await forbid_the_executor().create_server(asyncio.Protocol, host, 0)
    _, writer = await asyncio.open_connection(host, server.sockets[0].getsockname()[1])
    assert writer.get_extra_info("peername") == server.sockets[0].getsockname()
    writer.close()


@pytest.mark.aioev_only
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
async def test_getaddrinfo_parses_a_numeric_address_without_the_executor(host):
    assert await forbid_the_executor().getaddrinfo(host, 80) == socket.getaddrinfo(host, 80)


async def test_odd_arguments_get_the_socket_modules_answer():
    loop = asyncio.get_running_loop()
    hosts = ["", ".", "a..b", "a" * 64, "a." * 200, "localhost.", "é", b"a..b", "::1%1", "a\0", 5]
    queries = [(host, 80, {}) for host in hosts]
    queries += [("127.0.0.1", port, {}) for port in (None, b"80", "", -1, 70_000, "no such", 1.5)]
    queries += [("::1", 80, {key: n}) for key in ("family", "type") for n in (6, 99, 2**40, None)]
    for host, port, options in [*queries, (None, None, {})]:
        options["flags"] = socket.AI_NUMERICHOST  # so that no query leaves the machine
        answers = await asyncio.gather(
            loop.getaddrinfo(host, port, **options),
            asyncio.to_thread(socket.getaddrinfo, host, port, **options),
            return_exceptions=True,
        )
        assert repr(answers[0]) == repr(answers[1])


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
@pytest.mark.parametrize("target", ["socket.getaddrinfo", "_socket.getaddrinfo"])
async def test_patched_lookup_is_honoured(host, target):
    answer = [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.9.9.9", 1))]
    with mock.patch(target, return_value=answer):
        assert await asyncio.get_running_loop().getaddrinfo(host, 80) == answer


def test_lookup_that_was_patched_before_the_import_is_honoured(run_script):
    result = run_script("""
        import subprocess, sys
        subprocess.run([sys.executable, "-c", f'''if True:
            import asyncio, functools, socket
            socket.getaddrinfo = functools.wraps(socket.getaddrinfo)(lambda *args: "patched")
            from {new_loop.__module__} import new_event_loop
            loop = new_event_loop()
            print(loop.run_until_complete(loop.getaddrinfo("localhost", 80)))
        '''])
    """)
    assert result.stdout == "patched\n"


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
async def test_overridden_run_in_executor_is_honoured(host):
    loop = asyncio.get_running_loop()
    with mock.patch.object(loop, "run_in_executor", mock.AsyncMock(return_value="mocked")):
        assert await loop.getaddrinfo(host, 80) == "mocked"


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
async def test_lookup_after_the_executors_shutdown_is_refused(host):
    loop = asyncio.get_running_loop()
    await loop.shutdown_default_executor()
    with pytest.raises(RuntimeError, match="Executor shutdown has been called"):
        await loop.getaddrinfo(host, 80)


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
async def test_audit_hook_sees_the_lookup_and_can_refuse_it(host):
    events = []

    def hook(event, args):
        if event == "socket.getaddrinfo":
            events.append(args)
            raise PermissionError

    sys.addaudithook(hook)
    with pytest.raises(PermissionError):
        socket.getaddrinfo(host, 80, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    with pytest.raises(PermissionError):
        await asyncio.get_running_loop().getaddrinfo(
            host, 80, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )
    assert events[1:] == events[:1]


async def test_many_lookups_at_once_with_some_cancelled():
    loop = asyncio.get_running_loop()
    tasks = [loop.create_task(loop.getaddrinfo("localhost", port)) for port in range(1, 500)]
    await asyncio.sleep(0)
    cancelled = {port for port, task in enumerate(tasks, 1) if port % 3 == 0 and task.cancel()}
    await asyncio.wait(tasks)
    ports = [None if task.cancelled() else task.result()[0][4][1] for task in tasks]
    assert ports == [None if port in cancelled else port for port in range(1, 500)]


def test_lookups_leave_no_thread_or_descriptor(new_loop):
    async def look_up():
        await asyncio.gather(*(loop.getaddrinfo("localhost", 80) for _ in range(20)))

    def resources():
        gc.collect()
        return [len(os.listdir(f"/proc/self/{kind}")) for kind in ("task", "fd")]

    socket.getaddrinfo("localhost", 80)
    before = resources()
    with asyncio.Runner(loop_factory=new_loop) as runner:
        loop = runner.get_loop()
        runner.run(look_up())
    # The kernel lists a thread for a moment after it has been joined.
    asyncio.run(until(lambda: resources()[0] == before[0]))
    assert resources() == before


@pytest.mark.aioev_only
@pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")
def test_forked_child_can_look_up_on_its_parents_loop(new_loop):
    loop = new_loop()
    expected = loop.run_until_complete(loop.getaddrinfo("localhost", 80))
    if (pid := os.fork()) == 0:
        same = loop.run_until_complete(loop.getaddrinfo("localhost", 80)) == expected
        loop.close()
        os._exit(0 if same else 1)
    assert os.waitpid(pid, 0)[1] == 0
    assert loop.run_until_complete(loop.getaddrinfo("localhost", 80)) == expected
    loop.close()


@pytest.mark.aioev_only  # On stock asyncio, the child waits for ever for an unfinished lookup.
@pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")
@pytest.mark.parametrize("pause", [0, 0.05], ids=["unfinished", "finished"])
@pytest.mark.parametrize("first", ["child", "parent"])
def test_lookups_from_before_a_fork_reach_both_processes(new_loop, pause, first):
    def finish():
        answers = loop.run_until_complete(asyncio.wait_for(asyncio.gather(*lookups), 10))
        return [answer[0][4][1] for answer in answers] == list(ports)

    loop, ports, (may_start, let_start) = new_loop(), range(1, 100), os.pipe()
    lookups = [loop.create_task(loop.getaddrinfo("localhost", port)) for port in ports]
    run_one_turn(loop)
    time.sleep(pause)
    if (pid := os.fork()) == 0:
        try:
            os.read(may_start, 1)
            os._exit(0 if finish() else 1)
        finally:
            os._exit(2)
    if first == "parent":
        assert finish()
    os.write(let_start, b".")
    assert os.waitpid(pid, 0)[1] == 0
    assert finish()
    loop.close()


@pytest.mark.aioev_only  # On stock asyncio, the child can inherit a lock of the C library.
@pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")
def test_fork_amid_lookups_leaves_no_lock_held_in_the_child(new_loop):
    loop, lookups = new_loop(), []
    for _ in range(20):
        lookups += [loop.create_task(loop.getaddrinfo("localhost", 80)) for _ in range(100)]
        run_one_turn(loop)
        if (pid := os.fork()) == 0:
            try:
                os._exit(0 if socket.getaddrinfo("localhost", 80) else 1)
            finally:
                os._exit(2)
        assert os.waitpid(pid, 0)[1] == 0
    assert all(loop.run_until_complete(asyncio.gather(*lookups)))
    loop.close()


@pytest.mark.stock_race("its thread answers before the task would wait")
async def test_numeric_lookup_lets_other_work_run():
    loop, ran = asyncio.get_running_loop(), []
    loop.call_soon(ran.append, True)
    await loop.getaddrinfo("127.0.0.1", 80)
    assert ran


def translate_the_c_library(folder, message, translation):
    """Give it a catalogue of one message in Latin-1, as a locale such as de_DE has."""
    texts = [b"", message, b"Content-Type: text/plain; charset=ISO-8859-1\n", translation]
    catalogue, offset = struct.pack("7I", 0x950412DE, 0, 2, 28, 44, 0, 0), 60
    for text in texts:
        catalogue += struct.pack("2I", len(text), offset)
        offset += len(text) + 1
    (folder / "C.UTF-8/LC_MESSAGES").mkdir(parents=True)
    (folder / "C.UTF-8/LC_MESSAGES/libc.mo").write_bytes(catalogue + b"\0".join([*texts, b""]))
    os.environ.pop("LANGUAGE", None)
    locale.setlocale(locale.LC_ALL, "C.UTF-8")
    locale.bindtextdomain("libc", str(folder))
    locale.bind_textdomain_codeset("libc", "ISO-8859-1")


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="translates glibc's messages")
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
@pytest.mark.aioev_only  # Older releases of the socket module have the same fault.
async def test_failure_in_a_locale_that_is_not_utf_8(tmp_path, host):
    translate_the_c_library(tmp_path, b"ai_socktype not supported", b"nicht unterst\xfctzt")
    with pytest.raises(socket.gaierror) as failure:
        await asyncio.get_running_loop().getaddrinfo(host, 80, type=99)
    assert failure.value.args == (socket.EAI_SOCKTYPE, "nicht unterst\udcfctzt")
