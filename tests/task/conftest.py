"""Every kind of future and task, so that each is tried on each loop and with each other."""

import asyncio
import importlib

import pytest

KINDS = [
    "loop",  # whatever the loop under test makes
    "stock",
    "stock subclass",
    "pure Python",
    "own",  # aioev's, on either loop
    "own subclass",
]


def class_of(kind, name):
    if kind == "pure Python":
        return getattr(asyncio.futures if name == "Future" else asyncio.tasks, f"_Py{name}")
    base = getattr(importlib.import_module("aioev" if "own" in kind else "asyncio"), name)
    return type(name, (base,), {}) if "subclass" in kind else base


@pytest.fixture(params=KINDS)
def new_future(request):
    if request.param == "loop":
        return lambda: asyncio.get_running_loop().create_future()
    return class_of(request.param, "Future")


# A pure Python task is not current_task() from 3.14, so only futures come in that kind.
@pytest.fixture(params=[kind for kind in KINDS if kind != "pure Python"])
def new_task(request):
    return asyncio.create_task if request.param == "loop" else class_of(request.param, "Task")


@pytest.fixture(params=["asyncio", "aioev"], ids=["stock", "own"])
def classes(request):
    """A module with a ``Future`` and a ``Task`` to construct or to subclass."""
    return importlib.import_module(request.param)
