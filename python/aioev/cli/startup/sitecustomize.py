"""Python imports this at start-up in a program that the `aioev` command runs.

It makes the chosen loop asyncio's default, and watches which loops really run. It imports nothing
until the program imports asyncio, and no loop but the chosen one, so that all are measured alike.

AIOEV_PYTHON       the interpreter meant; any other that the program starts is left alone
AIOEV_AWAITED      set until that one starts; another that comes first, as under `uv run`, says so
AIOEV_LOOP         module:callable that makes the loop
AIOEV_LOOP_FOLDER  set for a factory of the user's own: one more place to look for it
AIOEV_ACCELERATE   set to call aioev.accelerate()
AIOEV_STAND_IN     packages, such as uvloop, whose import gives stand_in.py instead
AIOEV_NOTES        a socket's name and a password; unset, complaints go to stderr
AIOEV_RECORDINGS   where the profiler sends its records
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


class StandInFinder:
    def __init__(self, names: Sequence[str], chooser: Chooser) -> None:
        self.names = names
        self.chooser = chooser

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.names:
            return None
        from importlib.util import spec_from_file_location

        file = os.path.join(os.path.dirname(__file__), "stand_in.py")
        spec = spec_from_file_location(name, file, submodule_search_locations=[])
        assert spec is not None
        spec.loader_state = self.chooser
        return spec

    def find_distributions(self, context: Any) -> list[Any]:
        """Lets importlib.metadata.version("uvloop") work where it is not installed."""
        if context.name != "uvloop" or "uvloop" not in self.names:
            return []
        from importlib.metadata import PathDistribution
        from pathlib import Path

        class StandIn(PathDistribution):
            def read_text(self, filename: Any) -> str | None:
                text = f"Name: uvloop\nVersion: {__import__('uvloop').__version__}"
                return text if filename == "METADATA" else None

        return [StandIn(Path(__file__).parent)]


def make_default(asyncio: Any, new_loop: Callable[[], AbstractEventLoop]) -> dict[str, Any]:
    """Make asyncio's loops with `new_loop`. Return those of uvloop's names that need a policy.

    Nothing else here knows of policies, which Python 3.16 removes.
    """
    events = asyncio.events
    if not hasattr(asyncio, "set_event_loop_policy"):
        asyncio.new_event_loop = events.new_event_loop = new_loop
        return {}
    init_policy = events._init_event_loop_policy

    # Unlike setting a policy, this survives set_event_loop_policy(None) and warns of nothing.
    def init_policy_with_our_loop() -> None:
        init_policy()
        events._event_loop_policy._loop_factory = new_loop

    init_policy_with_our_loop()
    events._init_event_loop_policy = init_policy_with_our_loop
    default = type(events._event_loop_policy)
    policy = type("EventLoopPolicy", (default,), {"_loop_factory": staticmethod(new_loop)})
    return {"EventLoopPolicy": policy, "install": lambda: asyncio.set_event_loop_policy(policy())}


def send_note(address: str, line: str) -> None:
    """Unlike a file, a socket without a path works on a full disk and after setuid or chroot."""
    import _socket  # gevent and test tools replace what is in `socket`.

    name, password = address.split()
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.setblocking(False)
        connection.connect(f"\0{name}")
        connection.send(f"{password} {os.getpid()} {line}".encode(errors="replace"))
    finally:
        connection.close()


class Chooser:
    """Makes loops with the chosen factory, and tells them from others."""

    def __init__(self) -> None:
        # The program may change or clear its environment at any time.
        self.settings = {key: os.environ[key] for key in os.environ if key.startswith("AIOEV_")}
        self.spec = self.settings["AIOEV_LOOP"]
        self.module, _, self.attribute = self.spec.partition(":")
        self.folder = self.settings.get("AIOEV_LOOP_FOLDER", "")
        self.notes = self.settings.get("AIOEV_NOTES", "")
        self.session = self.notes and os.getsid(0)
        self.said: set[str] = set()
        self.policy_names: dict[str, Any] = {}
        self.made: set[tuple[int, type]] = set()
        self.threads_in_factory: set[int] = set()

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

    def new_loop(self) -> Any:
        if _thread.get_ident() in self.threads_in_factory:  # It builds on asyncio's default.
            return sys.modules["asyncio"].SelectorEventLoop()
        return self.make(self.factory())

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
        # aioev's two loops share a class. Only a comparison minds if the program asks for more.
        batches = getattr(loop, "_batches_writes", False)
        if batches != (self.attribute == "new_batching_loop") and (self.notes or not batches):
            return False
        return any(base.__module__.partition(".")[0] == self.module for base in type(loop).__mro__)

    def patch_asyncio(self) -> None:
        asyncio: Any = sys.modules["asyncio"]
        set_running_loop = asyncio.events._set_running_loop

        def watch_running_loop(loop: AbstractEventLoop | None) -> None:
            set_running_loop(loop)
            if loop is not None:
                self.note("ok" if self.is_chosen(loop) else self.complaint(loop))
                if self.notes and os.getsid(0) != self.session:
                    self.note("detached")

        self.policy_names = make_default(asyncio, self.new_loop)
        asyncio._set_running_loop = asyncio.events._set_running_loop = watch_running_loop

    def complaint(self, loop: AbstractEventLoop) -> str:
        found = f"{type(loop).__module__}.{type(loop).__qualname__}"
        wanted = self.spec if self.folder or self.module in found else self.module
        complaint = f"the program chose another loop ({found}), not {wanted}"
        try:
            from aioev.cli.remedies import remedy
        except (ImportError, OSError):  # As after setuid.
            return complaint
        change = remedy(type(loop), self.spec, comparing=bool(self.notes))
        return f"{complaint}. To mend it, {change}"

    def note(self, line: str) -> None:
        if line in self.said:
            return
        try:
            if self.notes:
                send_note(self.notes, line)
            elif line != "ok" and sys.stderr:
                print(f"aioev: {line}", file=sys.stderr, flush=True)
        except (OSError, ValueError):  # Nobody listens, which is no fault of the program's.
            return
        self.said.add(line)

    def accelerate(self) -> None:
        import aioev

        if not aioev.accelerate():
            self.note("--accelerate replaced none of asyncio's helpers on this Python")

    def record(self) -> None:
        from aioev.cli.profile.recording import Recording

        trace = bool(self.settings.get("AIOEV_TRACE"))
        Recording(self.settings["AIOEV_RECORDINGS"], trace=trace)

    def install(self) -> None:
        after_import(["asyncio"], self.patch_asyncio)
        if self.folder:
            after_import([self.module], self.watch_factory)
        # Later, a server may have given up the right to read aioev's files. Other loops wait, as
        # they may need the very package that is half-way through importing asyncio.
        if self.module == "aioev":
            after_import(["asyncio", "aioev"], self.factory)
        if replaced := self.settings.get("AIOEV_STAND_IN", "").split():
            sys.meta_path.insert(0, StandInFinder(replaced, self))
        # aioev imports asyncio, and cannot be used until its own import has finished.
        if self.settings.get("AIOEV_ACCELERATE"):
            after_import(["asyncio", "aioev"], self.accelerate)
        if self.settings.get("AIOEV_RECORDINGS"):
            after_import(["asyncio", "aioev"], self.record)


def say_another_python() -> None:
    if sys.stderr:
        print(f"aioev: {sys.executable} is not aioev's Python, and keeps its loop", file=sys.stderr)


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
    os.environ.pop("AIOEV_AWAITED", None)
    Chooser().install()
elif "AIOEV_AWAITED" in os.environ:
    after_import(["asyncio"], say_another_python)
step_aside()
