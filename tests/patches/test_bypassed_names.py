"""Each name that a fast path bypasses is replaced in turn, and must then be called."""

import asyncio
import contextlib
import inspect
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from reliability.links import Party, both_lost, link
from support.bypassing import SCENARIOS, Socket, Stage, noting

from aioev import _core
from aioev._originals import BYPASSED, NOT_ORIGINAL, originals

ALL_NAMES = [
    (path, owner, name)
    for path, table in BYPASSED.items()
    for owner, names in table.items()
    for name in names.split()
]
# C replaces these classes as a whole, and some of their methods run only after a rare event.
TRANSPORT_METHODS = [
    (path, owner, name)
    for path, owner, name in ALL_NAMES
    if path in ("TRANSPORT", "PIPE_TRANSPORT", "TLS_LAYER")
    and isinstance(owner, type)
    and issubclass(owner, asyncio.BaseTransport | asyncio.BaseProtocol)
]
# Those that a scenario names must be seen called, like any other name. A pipe's writing end shares
# one name with its reading end, but calls it only when the reader has left.
NAMES = [
    (path, owner, name)
    for path, owner, name in ALL_NAMES
    if (path, owner, name) not in TRANSPORT_METHODS
    or (
        (path, name) in SCENARIOS
        and (owner.__name__, name) != ("_UnixWritePipeTransport", "_read_ready")
    )
]
UNUSED_BY_ASYNCIO = {("SEND", "sendmsg")} if sys.version_info < (3, 12) else set()


def places_of(owner, name):
    """Where the name can be replaced: the owner, and the base from which that inherits it."""
    bases = [base for base in getattr(owner, "__mro__", ()) if name in vars(base)]
    homes = [base for base in bases[:1] if base.__module__ != "_socket" and base is not owner]
    return [*homes, owner]


def is_called(new_loop, tls, scenario, path, owner, name, place, is_early):
    """Play the scenario with the name replaced on `place`, or on instances if that is None.

    Returns None if the scenario has no such instance.
    """
    calls, replaced = [], []
    siblings = set(" ".join(BYPASSED[path].values()).split())

    def replace(*objects):
        instances = [each for each in objects if place is None and isinstance(each, owner)]
        for target in [place] if place else instances:
            if target not in replaced:
                original = inspect.getattr_static(target, name) if place else getattr(target, name)
                replacement = noting(original, lambda: calls.append(name), siblings)
                patches.enter_context(mock.patch.object(target, name, replacement))
                replaced.append(target)

    def ready(*objects):
        replace(runner.get_loop(), *objects)
        calls.clear()

    async def main():
        await Stage(tls, ready, socket.socket if place else Socket).play(scenario)
        return bool(calls)

    with contextlib.ExitStack() as patches:
        if is_early:
            replace()
        with asyncio.Runner(loop_factory=new_loop) as runner:
            if is_early:
                replace(runner.get_loop())
            # Not run(), which takes a while to describe the task for its handler of Ctrl-C.
            was_called = runner.get_loop().run_until_complete(main())
    return was_called if replaced else None


@pytest.mark.parametrize(
    ("path", "owner", "name"),
    [
        pytest.param(path, owner, name, id=f"{path}-{owner.__name__}.{name}")
        for path, owner, name in NAMES
        if (path, name) not in UNUSED_BY_ASYNCIO
    ],
)
def test_a_replacement_is_called(new_loop, tls, path, owner, name):
    assert SCENARIOS[path, name], "add a scenario to support/bypassing.py"
    places = places_of(owner, name)
    is_method = isinstance(owner, type) and callable(inspect.getattr_static(owner, name))
    if is_method and not name.startswith("__"):
        places.insert(0, None)
    # Late before early: only a name's first replacement shows that a running loop hears of it.
    missed = [
        (scenario.__name__, place or "instance", "before the loop" if is_early else "while it runs")
        for place in places
        for is_early in (False, True)
        for scenario in SCENARIOS[path, name]
        if is_called(new_loop, tls, scenario, path, owner, name, place, is_early) is False
    ]
    assert not missed, missed


@pytest.mark.parametrize("path", ["TRANSPORT", "PIPE_TRANSPORT", "TLS_LAYER"])
async def test_a_replaced_method_of_a_transport_brings_asyncios_own_transports(path, tls):
    async def has_asyncios_transports():
        kind = {"TRANSPORT": "tcp", "PIPE_TRANSPORT": "pipe", "TLS_LAYER": "tls"}[path]
        ends = await link(kind, tls, Party(), Party())
        modules = {type(end.transport).__module__.partition(".")[0] for end in ends}
        for end in ends:
            end.transport.close()
        await both_lost(*ends)
        return modules == {"asyncio"}

    methods = [row[1:] for row in TRANSPORT_METHODS if row[0] == path]
    assert len(methods) > 30
    for owner, name in methods:
        with mock.patch.object(owner, name, noting(vars(owner)[name], int, ())):
            assert await has_asyncios_transports(), (owner, name)


def test_replacements_from_before_the_import_are_called(tmp_path):
    table = [
        (
            path,
            owner.__module__ + ":" + owner.__name__ if isinstance(owner, type) else owner.__name__,
            name,
        )
        for path, owner, name in NAMES
        if (path, name) not in UNUSED_BY_ASYNCIO
    ]
    script = f"""
        import asyncio, inspect, pkgutil, sys, pathlib
        sys.path.append({str(Path(__file__).parents[1])!r})
        from support.bypassing import SCENARIOS, Stage, noting
        from support.certificates import Certificates

        table = [(path, pkgutil.resolve_name(owner), name) for path, owner, name in {table}]
        uncalled = set(table)
        # A class's or a module's replacement is built on the replacements within it.
        kinds = lambda value: (inspect.ismodule(value), inspect.isclass(value))
        for row in sorted(table, key=lambda row: kinds(getattr(*row[1:]))):
            path, owner, name = row
            original = inspect.getattr_static(owner, name)
            note = lambda row=row: uncalled.discard(row)
            setattr(owner, name, noting(original, note, {{"monotonic", "getaddrinfo", "socket"}}))

        async def main():
            tls = Certificates(pathlib.Path({str(tmp_path)!r}))
            for scenario in dict.fromkeys(sum(SCENARIOS.values(), [])):
                await Stage(tls, lambda *_: None).play(scenario)

        assert "aioev" not in sys.modules
        import aioev
        aioev.run(main())
        print(uncalled)
    """
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", inspect.cleandoc(script)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("set()\n", "")


def test_the_python_versions_of_future_and_task_count_as_replacements():
    asyncio.tasks.Task, asyncio.futures.Future = asyncio.tasks._PyTask, asyncio.futures._PyFuture
    for path in ("CREATE_TASK", "CREATE_FUTURE"):
        assert [row.original is NOT_ORIGINAL for row in originals(path)] == [False, True]


def test_nothing_counts_as_replaced_in_a_plain_python():
    assert list(filter(_core.patched, BYPASSED)) == []


def test_a_path_comes_back_when_its_name_does():
    with mock.patch("time.monotonic"):
        assert _core.patched("CLOCK") and not _core.patched("CALL_SOON")
    assert not _core.patched("CLOCK")


def test_code_that_is_swapped_in_place_counts_as_a_replacement():
    function = asyncio.StreamReader.feed_data
    function.__code__ = function.__code__.replace(co_name="traced")
    assert _core.patched("STREAM_READER")


def test_a_subclass_may_override_a_method_that_is_in_c():
    class Counting(socket.socket):
        def send(self, data):
            raise NotImplementedError

    with Counting() as overriding, Socket() as plain:
        assert _core.patched("SEND", overriding)
        assert not _core.patched("RECEIVE", overriding) and not _core.patched("SEND", plain)
