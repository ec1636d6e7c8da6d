"""What accelerate() replaces, and when asyncio's own code runs instead."""

import asyncio
import copy
import functools
import inspect
import pickle
import pkgutil
import sys
from contextlib import contextmanager
from pathlib import Path
from types import FunctionType
from unittest import mock

import pytest

import aioev
from aioev._accelerate.families import FAMILIES

GUARD = "acquire release __aenter__ __aexit__"
METHODS = {
    "TaskGroup": "__aenter__ create_task _on_task_done",
    "Timeout": "__aenter__ __aexit__",
    "Queue": "put put_nowait get get_nowait",
    "Lock": GUARD,
    "Semaphore": GUARD,
    "Event": "wait set",
}
NAMES = {"asyncio.sleep", "asyncio.gather", "asyncio.timeout"} | {
    f"asyncio.{cls}.{method}" for cls, methods in METHODS.items() for method in methods.split()
}
INHERITED = {name for name in NAMES if name.endswith("__") and "T" not in name}
ENSURE_FUTURE = "_ensure_future" if sys.version_info < (3, 12) else "ensure_future"
OWNERS = [asyncio, asyncio.tasks, asyncio.timeouts, *(getattr(asyncio, cls) for cls in METHODS)]


def namespaces():
    return [dict(vars(owner)) for owner in OWNERS]


def without(prefix):
    return {name for name in NAMES if not name.startswith(f"asyncio.{prefix}")}


@contextmanager
def asyncio_frames():
    """Collect the names of asyncio's Python functions that run."""
    seen = set()

    def note(frame, event, _):
        if event == "call" and Path(frame.f_code.co_filename).parent.name == "asyncio":
            seen.add(frame.f_code.co_qualname)

    sys.setprofile(note)
    try:
        yield seen
    finally:
        sys.setprofile(None)


def counting(function, calls):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        calls.append(args)
        return function(*args, **kwargs)

    return wrapper


async def use_every_helper():
    async def contend(guard):
        async with guard:
            await asyncio.sleep(0)
        await guard.acquire()
        await asyncio.sleep(1e-6)
        guard.release()

    async def produce():
        for item in range(3):
            await queue.put(item)
        await event.wait()

    queue, event = asyncio.Queue(1), asyncio.Event()
    guards = [asyncio.Lock(), asyncio.Semaphore()]
    await asyncio.gather(*map(contend, guards * 2))  # asyncio makes the lines of waiters
    with asyncio_frames() as seen:
        await asyncio.gather(*map(contend, guards * 2))
        async with asyncio.timeout(60), asyncio.TaskGroup() as group:
            group.create_task(produce())
            assert [await queue.get() for _ in range(3)] == [0, 1, 2]
            queue.put_nowait(3)
            assert queue.get_nowait() == 3
            event.set()
    return {f"asyncio.{name}" for name in seen} & NAMES


def test_replaces_the_full_list(accelerated):
    assert sorted(accelerated) == sorted(NAMES)
    assert all(type(pkgutil.resolve_name(name)) is not FunctionType for name in NAMES)


def test_can_be_called_twice_and_undone():
    assert aioev.accelerate(False) == []
    before = namespaces()
    assert all(type(pkgutil.resolve_name(name)) is FunctionType for name in NAMES)
    assert aioev.accelerate() == aioev.accelerate()
    assert namespaces() != before
    aioev.accelerate(False)
    assert namespaces() == before


@pytest.mark.aioev_only
async def test_the_common_cases_run_no_python_of_the_helpers():
    left_to_asyncio = set() if aioev._core.layout_verified else {"asyncio.TaskGroup._on_task_done"}
    assert await use_every_helper() == left_to_asyncio


@pytest.mark.parametrize("new", [asyncio.new_event_loop, aioev.new_event_loop])
def test_other_loops_and_debug_mode_get_the_originals(new):
    with asyncio.Runner(loop_factory=new, debug=new is aioev.new_event_loop) as runner:
        assert runner.run(use_every_helper()) == NAMES - INHERITED


@pytest.mark.parametrize(
    ("owner", "name", "family"),
    [
        (asyncio, "gather", "gather"),
        (asyncio.tasks, ENSURE_FUTURE, "gather"),
        (asyncio.tasks._GatheringFuture, "__init__", "gather"),
        (asyncio.TaskGroup, "create_task", "TaskGroup"),
        (asyncio.Queue, "_put", "Queue"),
    ],
)
def test_leaves_what_another_tool_has_wrapped(owner, name, family):
    aioev.accelerate(False)
    wrapper = counting(getattr(owner, name), [])
    setattr(owner, name, wrapper)
    assert set(aioev.accelerate()) == without(family)
    assert getattr(owner, name) is wrapper


def test_leaves_a_function_whose_code_was_replaced():
    aioev.accelerate(False)
    code = asyncio.sleep.__code__
    asyncio.sleep.__code__ = code.replace(co_consts=(*code.co_consts, "traced"))
    assert set(aioev.accelerate()) == without("sleep")


@pytest.mark.aioev_only
@pytest.mark.parametrize(
    ("path", "owner", "name"),
    [
        pytest.param(path, owner, name, id=f"{path}-{name}")
        for path, table in FAMILIES.items()
        for owner, names in table.items()
        for name in names.split()
    ],
)
async def test_replacing_any_name_of_a_family_brings_back_asyncios_code(path, owner, name):
    original = getattr(owner, name)
    is_class = isinstance(original, type)
    setattr(owner, name, type(name, (original,), {}) if is_class else counting(original, []))
    prefix = path.replace("_", "").lower()
    family = {each for each in NAMES if each.removeprefix("asyncio.").lower().startswith(prefix)}
    assert family and await use_every_helper() >= family - INHERITED


@pytest.mark.parametrize("hook", ["property", "__setattr__", "__getattribute__"])
async def test_a_later_hook_for_attributes_is_honoured(hook):
    lock, calls = asyncio.Lock(), []
    await lock.acquire()
    if hook == "property":
        asyncio.Lock._locked = property(lambda _: True, lambda _, value: calls.append(value))
    else:
        setattr(asyncio.Lock, hook, counting(getattr(object, hook), calls))
    release = asyncio.Lock.release
    release(lock)
    assert calls


def test_undoing_keeps_a_later_wrapper():
    with mock.patch("asyncio.sleep") as sleep:
        aioev.accelerate(False)
        assert asyncio.sleep is sleep
    aioev.accelerate(False)
    assert type(asyncio.sleep) is FunctionType


@pytest.mark.parametrize("where", ["class", "instance", "instance dict", "code", "subclass"])
async def test_a_later_override_is_honoured(where):
    def _put(self, item):
        self._queue.append(-item)

    asyncio.Queue[int]().put_nowait(0)  # with another attribute, which is harmless
    queue = asyncio.Queue()
    await queue.put(1)
    if where == "class":
        asyncio.Queue._put = _put
    elif where == "instance":
        queue._put = functools.partial(_put, queue)
    elif where == "instance dict":
        vars(queue)["_put"] = functools.partial(_put, queue)
    elif where == "code":
        asyncio.Queue._put.__code__ = _put.__code__
    else:
        queue.__class__ = type("Negating", (asyncio.Queue,), {"_put": _put})
    await queue.put(2)
    queue.put_nowait(3)
    assert list(queue._queue) == [1, -2, -3]


async def test_code_replaced_in_place_later_is_run():
    async def sleep(delay, result=None):
        return "traced"

    asyncio.sleep.__code__ = sleep.__code__
    assert await asyncio.sleep(0) == "traced"


async def test_gather_calls_a_later_wrapper_of_what_it_would_bypass():
    calls = []
    setattr(asyncio.tasks, ENSURE_FUTURE, counting(getattr(asyncio.tasks, ENSURE_FUTURE), calls))
    assert await asyncio.gather(asyncio.sleep(0, 1)) == [1]
    assert len(calls) == 1


@pytest.mark.parametrize("method", ["create_future", "call_later", "call_at", "time"])
async def test_an_override_on_the_loop_is_honoured(method):
    loop, calls = asyncio.get_running_loop(), []
    setattr(loop, method, counting(getattr(loop, method), calls))
    sleep = asyncio.sleep(60)
    sleep.send(None)
    assert calls
    sleep.close()


async def test_mock_patches_as_usual():
    with mock.patch("asyncio.sleep", return_value=7) as sleep:
        assert await asyncio.sleep(60) == 7
    sleep.assert_awaited_once_with(60)
    queue = asyncio.Queue()
    with mock.patch.object(asyncio.Queue, "put", autospec=True) as put:
        await queue.put(1)
    put.assert_awaited_once_with(queue, 1)
    lock = mock.create_autospec(asyncio.Lock, instance=True)
    await lock.acquire()
    with pytest.raises(TypeError):
        lock.release("too many")


def test_inspect_describes_the_originals():
    def describe():
        return [
            (inspect.signature(f), inspect.iscoroutinefunction(f), f.__qualname__, f.__doc__)
            for f in map(pkgutil.resolve_name, sorted(NAMES))
        ]

    accelerated = describe()
    aioev.accelerate(False)
    assert accelerated == describe()


def test_replacements_are_pickled_and_copied_by_name():
    for function in map(pkgutil.resolve_name, NAMES):
        assert pickle.loads(pickle.dumps(function)) is function
        assert copy.deepcopy(function) is function


@pytest.mark.parametrize(
    ("name", "owner", "original"),
    [
        ("sleep", {}, print),
        ("sleep", {}, counting),
        ("gather", {}, use_every_helper),
        ("Queue.get", {}, use_every_helper),
    ],
)
def test_the_private_constructor_refuses_nonsense(name, owner, original):
    with pytest.raises(TypeError):
        aioev._core.make_shortcut(name, owner, original)
