"""The event loops that a program can be tried on."""

import asyncio
import importlib.util
import pkgutil
import platform
import re
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass

from .. import __version__
from .errors import UsageError
from .packages import how_to_install, installed_version

LoopFactory = Callable[[], asyncio.AbstractEventLoop]

RIVALS = ("uvloop", "zuvloop", "rsloop", "rloop")
KNOWN_LOOPS = {
    # Not asyncio:new_event_loop, which makes whatever loop the current policy names.
    "asyncio": "asyncio:SelectorEventLoop",
    "aioev": "aioev:new_event_loop",
    "aioev-batching": "aioev:new_batching_loop",
    **{rival: f"{rival}:new_event_loop" for rival in RIVALS},
}


@dataclass(frozen=True)
class LoopChoice:
    """A loop to try: its name in reports and the `module:callable` that makes one."""

    name: str
    factory: str
    accelerate: bool = False
    as_uvloop: bool = False

    @property
    def package(self) -> str:
        return re.split("[.:]", self.factory)[0]

    @property
    def is_known(self) -> bool:
        return self.factory in KNOWN_LOOPS.values()

    @property
    def stands_in_for(self) -> list[str]:
        """Servers that prefer uvloop may prefer another rival still more, if it is installed."""
        if not self.as_uvloop:
            return []
        present = [name for name in RIVALS if name == "uvloop" or importlib.util.find_spec(name)]
        return [name for name in present if name != self.package]

    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.package) is not None

    def require_installed(self) -> None:
        if not self.is_installed():
            remedy = how_to_install(self.package)
            raise UsageError(f"the loop {self.package} is not installed: {remedy}")

    def load(self) -> LoopFactory:
        factory: LoopFactory = pkgutil.resolve_name(self.factory)
        return factory

    def version(self) -> str | None:
        """The version of the loop's package, or None if it is not an installed distribution."""
        if self.package == "asyncio":
            return platform.python_version()
        if self.package == "aioev":
            return __version__
        return installed_version(self.package)


def choose_loop(name: str, *, accelerate: bool = False, as_uvloop: bool = False) -> LoopChoice:
    """Turn a known loop's name, or any `module:callable`, into a choice."""
    factory = KNOWN_LOOPS.get(name, name)
    if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", factory):
        raise UsageError(f"unknown loop {name!r}: use {', '.join(KNOWN_LOOPS)} or module:callable")
    loop = LoopChoice(name, factory, accelerate, as_uvloop)
    if as_uvloop and not loop.is_known:  # It might itself be built on uvloop.
        raise UsageError(f"--as-uvloop works only with {', '.join(KNOWN_LOOPS)}, not with {name}")
    return loop


def loop_from(options: Namespace) -> LoopChoice:
    """The loop of a command that uses only one."""
    return choose_loop(options.loop, accelerate=options.accelerate, as_uvloop=options.as_uvloop)
