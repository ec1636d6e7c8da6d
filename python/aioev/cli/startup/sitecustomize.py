"""Python imports this at start-up in a program that the `aioev` command runs.

It makes the chosen loop asyncio's default, and watches which loops really run. It imports nothing
until the program does, aioev included, so that every loop is measured alike.

AIOEV_PYTHON       the interpreter meant; any other that the program starts is left alone
AIOEV_LOOP         module:callable that makes the loop
AIOEV_LOOP_FOLDER  set for a factory of the user's own: one more place to look for it
AIOEV_ACCELERATE   set to call aioev.accelerate()
AIOEV_NOTES        file that gets the line "ok", or a complaint; unset, complaints go to stderr
AIOEV_RECORDINGS   folder for the profiler's recordings
AIOEV_TRACE        set to record every event too
"""

from __future__ import annotations

import _thread
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class ImportWatcher:
    """Calls `action` once, when the import of whichever of `names` comes first has finished."""

    def __init__(self, names: Sequence[str], action: Callable[[], None]) -> None:
        self.names = names
        self.action = action

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.names:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                self.wrap(spec.loader)
                return spec
        return None

    def wrap(self, loader: Any) -> None:
        execute = loader.exec_module

        def execute_then_act(module: ModuleType) -> None:
            first = module.__name__ in self.names and self in sys.meta_path
            if first:
                sys.meta_path.remove(self)
            execute(module)
            if first:
                self.action()

        loader.exec_module = execute_then_act


def after_import(names: Sequence[str], action: Callable[[], None]) -> None:
    if any(name in sys.modules for name in names):
        action()
    else:
        sys.meta_path.insert(0, ImportWatcher(names, action))


class Chooser:
    """Makes loops with the chosen factory, and tells them from others."""

    def __init__(self) -> None:
        self.spec = os.environ["AIOEV_LOOP"]
        self.module, _, self.attribute = self.spec.partition(":")
        self.folder = os.environ["AIOEV_LOOP_FOLDER"]
        self.notes = os.environ["AIOEV_NOTES"]
        self.said: set[str] = set()
        self.made: set[tuple[int, type]] = set()
        self.threads_in_factory: set[int] = set()
        self.on_running: Callable[[Any], None] = lambda loop: None

    def factory(self) -> Any:
        if self.module not in sys.modules and self.folder:
            sys.path.append(self.folder)
            try:
                __import__(self.module)
            finally:
                sys.path.remove(self.folder)
        __import__(self.module)
        found = sys.modules[self.module]
        for name in self.attribute.split("."):
            found = getattr(found, name)
        return found

    def make(self, factory: Callable[[], AbstractEventLoop]) -> AbstractEventLoop:
        self.threads_in_factory.add(_thread.get_ident())
        try:
            loop = factory()
        finally:
            self.threads_in_factory.discard(_thread.get_ident())
        self.made.add((id(loop), type(loop)))
        return loop

    def watch_factory(self) -> None:
        """The user's factory may return any class, so recognise its loops by their origin."""
        factory = getattr(sys.modules[self.module], self.attribute, None)
        if callable(factory) and not isinstance(factory, type):
            setattr(sys.modules[self.module], self.attribute, lambda: self.make(factory))

    def is_chosen(self, loop: AbstractEventLoop) -> bool:
        if (id(loop), type(loop)) in self.made:
            return True
        if self.folder or self.module == "asyncio":
            return self.module in sys.modules and type(loop) is self.factory()
        return any(base.__module__.partition(".")[0] == self.module for base in type(loop).__mro__)

    def patch_asyncio(self) -> None:
        asyncio: Any = sys.modules["asyncio"]
        init_policy = asyncio.events._init_event_loop_policy
        set_running_loop = asyncio.events._set_running_loop

        def new_loop() -> Any:
            if _thread.get_ident() in self.threads_in_factory:  # It builds on asyncio's default.
                return asyncio.SelectorEventLoop()
            return self.make(self.factory())

        # Unlike setting a policy, this survives set_event_loop_policy(None) and warns of nothing.
        def init_policy_with_our_loop() -> None:
            init_policy()
            asyncio.events._event_loop_policy._loop_factory = new_loop

        def watch_running_loop(loop: AbstractEventLoop | None) -> None:
            set_running_loop(loop)
            if loop is not None:
                self.note("ok" if self.is_chosen(loop) else self.complaint(loop))
            self.on_running(loop)

        init_policy_with_our_loop()
        asyncio.events._init_event_loop_policy = init_policy_with_our_loop
        asyncio._set_running_loop = asyncio.events._set_running_loop = watch_running_loop

    def complaint(self, loop: AbstractEventLoop) -> str:
        if "uvicorn" not in sys.modules:
            remedy = (
                "remove its own choice (a policy, uvloop.run or loop_factory), or pass it {loop}"
                " if it has an option for the loop, as in uvicorn's --loop {loop}"
            )
        elif "uvicorn" in map(os.path.basename, sys.orig_argv):
            remedy = "add --loop {loop} to uvicorn's arguments"
        else:
            remedy = (
                'pass loop="none" to uvicorn in the code, or start it as'
                " -m uvicorn app:app --loop {loop}"
            )
        found = f"{type(loop).__module__}.{type(loop).__qualname__}"
        wanted = self.spec if self.folder else self.module
        return f"the program chose another loop ({found}), not {wanted}. To mend it, {remedy}"

    def note(self, line: str) -> None:
        if line in self.said:
            return
        self.said.add(line)
        if self.notes:
            with open(self.notes, "a", encoding="utf-8") as notes:
                notes.write(line + "\n")
        elif line != "ok" and sys.stderr:
            print(f"aioev: {line}", file=sys.stderr, flush=True)

    def accelerate(self) -> None:
        import aioev

        if not aioev.accelerate():
            self.note("--accelerate replaced none of asyncio's helpers on this Python")

    def record(self) -> None:
        from aioev.cli.profile.recording import Recording

        trace = bool(os.environ["AIOEV_TRACE"])
        self.on_running = Recording(os.environ["AIOEV_RECORDINGS"], trace=trace).watch

    def install(self) -> None:
        after_import(["asyncio"], self.patch_asyncio)
        if self.folder:
            after_import([self.module], self.watch_factory)
        # aioev imports asyncio, and cannot be used until its own import has finished.
        if os.environ["AIOEV_ACCELERATE"]:
            after_import(["asyncio", "aioev"], self.accelerate)
        if os.environ["AIOEV_RECORDINGS"]:
            after_import(["asyncio", "aioev"], self.record)


def step_aside() -> None:
    """Leave sys.path, and import the sitecustomize that this one hides."""
    sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if os.environ.get("AIOEV_PYTHON") == f"{sys.hexversion} {os.path.realpath(sys.prefix)}":
    Chooser().install()
step_aside()
