"""Runs each behaviour test on stock asyncio, which is the specification, and on aioev.

    pytest                                  # both loops, with the ids "asyncio" and "aioev"
    LOOP=uvloop:new_event_loop pytest       # one loop of your choice

* A test is repeated for each loop if it is ``async def`` or uses ``new_loop`` or ``run_script``.
  Any other test runs once. pytest.ini lists the markers.
* An ``async def`` test is run by ``asyncio.Runner``. It fails if anything is left in
  ``loop_errors``, the list of contexts that reached the loop's exception handler.
* Every test body runs in a forked process of its own, so it may change signal handlers,
  resource limits and fork hooks, and a crash fails only that test. An exception in a thread
  or a destructor fails it too. Fixtures are set up before the fork.
* A folder or a module opts out of forking by overriding the ``forked`` fixture to return False.
* A body that is not finished after CASE_TIMEOUT seconds (default 20) is killed and fails.
  CASE_TIMEOUT=0 runs bodies in the pytest process, for a debugger; pick a single test then.
* This folder is on ``sys.path``: ``from support.versions import since``.
"""

import asyncio
import inspect
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile

import pytest

pytest.register_assert_rewrite("support")

from support import sockets, waiting  # noqa: E402
from support.forking import run_forked  # noqa: E402
from support.versions import is_before  # noqa: E402

STOCK = "asyncio:new_event_loop"
AIOEV = "aioev:new_event_loop"
LOOPS = [os.environ["LOOP"]] if "LOOP" in os.environ else [STOCK, AIOEV]
TIMEOUT = float(os.environ.get("CASE_TIMEOUT", "20"))


def pytest_configure():
    """`&` and nohup leave signals ignored, which every process that a test starts would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


@pytest.fixture(autouse=True)
def forked():
    return True


@pytest.fixture(autouse=True)
def loop_spec(request):
    """The loop under test as ``module:callable``, or None in a test that needs no loop."""
    spec = getattr(request, "param", None)
    if spec:
        pkgutil.resolve_name(spec)  # import it once, not in every child
    return spec


@pytest.fixture
def new_loop(loop_spec):
    """The factory of the loop under test."""
    return pkgutil.resolve_name(loop_spec)


@pytest.fixture(autouse=True)
def loop_errors():
    return []


@pytest.fixture
def tcp_pair():
    return sockets.tcp_pair


@pytest.fixture
def until():
    return waiting.until


@pytest.fixture
def short_dir():
    """A directory whose name is short enough for AF_UNIX paths."""
    with tempfile.TemporaryDirectory() as name:
        yield name


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    """Matching ``.server`` and ``.client`` contexts for the name localhost, and their makers."""
    from support.certificates import Certificates  # slow to import

    return Certificates(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def run_script(new_loop, loop_spec):
    """Run source text, with ``new_loop`` defined, in a fresh interpreter."""

    def run(source, *interpreter_options):
        module, _, name = loop_spec.partition(":")
        head = f"from {module} import {name} as new_loop\n"
        return subprocess.run(
            [sys.executable, *interpreter_options, "-c", head + inspect.cleandoc(source)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    return run


def pytest_generate_tests(metafunc):
    if inspect.iscoroutinefunction(metafunc.function) or "new_loop" in metafunc.fixturenames:
        aioev_only = metafunc.definition.get_closest_marker("aioev_only")
        specs = [AIOEV] if aioev_only else LOOPS
        variants = [pytest.param(spec, id=spec.partition(":")[0]) for spec in specs]
        if metafunc.definition.get_closest_marker("batching_too") and AIOEV in LOOPS:
            variants.append(pytest.param("aioev:new_batching_loop", id="batching"))
        metafunc.parametrize("loop_spec", variants, indirect=True)


def call_with_its_share(function, values):
    return function(**{name: values[name] for name in inspect.signature(function).parameters})


def marks_for_stock(item):
    for race in item.iter_markers("stock_race"):
        yield pytest.mark.skip(reason=f"on stock asyncio, now and then {race.args[0]}")
    for bug in item.iter_markers("stock_bug"):
        good_from, when = bug.kwargs.get("good_from"), bug.kwargs.get("when", lambda: True)
        is_fixed = good_from and not is_before(good_from)
        if not is_fixed and call_with_its_share(when, item.callspec.params):
            yield pytest.mark.xfail(reason=bug.args[0])


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("aioev_only") and AIOEV not in LOOPS:
            item.add_marker(pytest.mark.skip(reason="LOOP names another loop"))
        if hasattr(item, "callspec") and item.callspec.params.get("loop_spec") == STOCK:
            for mark in list(marks_for_stock(item)):
                item.add_marker(mark)


def call_test(item):
    test, fixtures = item.obj, item.funcargs
    if not inspect.iscoroutinefunction(test):
        call_with_its_share(test, fixtures)
        return
    errors = fixtures["loop_errors"]
    with asyncio.Runner(loop_factory=pkgutil.resolve_name(fixtures["loop_spec"])) as runner:
        runner.get_loop().set_exception_handler(lambda _, context: errors.append(context))
        runner.run(call_with_its_share(test, fixtures))
    assert not errors, f"reached the loop's exception handler: {errors}"


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if TIMEOUT and pyfuncitem.funcargs["forked"]:
        limit = pyfuncitem.get_closest_marker("time_limit")
        run_forked(lambda: call_test(pyfuncitem), max(TIMEOUT, limit.args[0] if limit else 0))
    else:
        call_test(pyfuncitem)
    return True
