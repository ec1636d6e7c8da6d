"""The event loops that a program can be tried on."""

import asyncio
import importlib.metadata
import importlib.util
import pkgutil
import platform
import re
from collections.abc import Callable
from dataclasses import dataclass

from .. import __version__
from .errors import UsageError

LoopFactory = Callable[[], asyncio.AbstractEventLoop]

KNOWN_LOOPS = {
    # Not asyncio:new_event_loop, which makes whatever loop the current policy names.
    "asyncio": "asyncio:SelectorEventLoop",
    "aioev": "aioev:new_event_loop",
    "uvloop": "uvloop:new_event_loop",
    "zuvloop": "zuvloop:new_event_loop",
    "rsloop": "rsloop:new_event_loop",
    "rloop": "rloop:new_event_loop",
}


@dataclass(frozen=True)
class LoopChoice:
    """A loop to try: its name in reports and the `module:callable` that makes one."""

    name: str
    factory: str
    accelerate: bool = False

    @property
    def package(self) -> str:
        return re.split("[.:]", self.factory)[0]

    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.package) is not None

    def load(self) -> LoopFactory:
        factory: LoopFactory = pkgutil.resolve_name(self.factory)
        return factory

    def version(self) -> str | None:
        """The version of the loop's package, or None if it is not an installed distribution."""
        if self.package == "asyncio":
            return platform.python_version()
        if self.package == "aioev":
            return __version__
        try:
            return importlib.metadata.version(self.package)
        except importlib.metadata.PackageNotFoundError:
            return None


def choose_loop(name: str) -> LoopChoice:
    """Turn a known loop's name, or any `module:callable`, into a choice."""
    factory = KNOWN_LOOPS.get(name, name)
    if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", factory):
        raise UsageError(f"unknown loop {name!r}: use {', '.join(KNOWN_LOOPS)} or module:callable")
    return LoopChoice(name, factory)


def aioev_loop(*, accelerate: bool) -> LoopChoice:
    return LoopChoice(
        "aioev+accelerate" if accelerate else "aioev", KNOWN_LOOPS["aioev"], accelerate
    )


def installed_loops() -> list[LoopChoice]:
    """Stock asyncio, aioev and the rivals that are installed, in that order."""
    return [loop for loop in map(choose_loop, KNOWN_LOOPS) if loop.is_installed()]
