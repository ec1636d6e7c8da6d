"""The user's program, and how to start it on a chosen loop.

The program runs under the real `python` command, so nothing about it differs but the loop.
startup/sitecustomize.py picks that loop, in the program and in every Python that it starts.
"""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Self

from .errors import UsageError
from .loops import LoopChoice

STARTUP_FOLDER = Path(__file__).with_name("startup")


@dataclass(frozen=True)
class Program:
    mode: str  # "-m", "-c", or "" for a script.
    target: str
    arguments: tuple[str, ...] = ()

    @classmethod
    def from_words(cls, words: Sequence[str]) -> Self:
        mode = words[0][:2] if words and words[0].startswith(("-m", "-c")) else ""
        if mode:
            words = words[1:] if words[0] == mode else [words[0][2:], *words[1:]]
        if not words:
            raise UsageError("name a program: script.py, -m module or an installed command")
        return cls(mode, words[0], tuple(words[1:]))

    @property
    def words(self) -> list[str]:
        return [*([self.mode] if self.mode else []), self.target, *self.arguments]

    def __str__(self) -> str:
        return shlex.join(self.words).replace("'{loop}'", "{loop}")

    @property
    def script(self) -> Path | None:
        return None if self.mode else self.installed_command or Path(self.target)

    @property
    def is_bare_name(self) -> bool:
        """Whether it could be a command's name as well as a file's."""
        return not (
            self.mode or self.target == "-" or os.sep in self.target or self.target.endswith(".py")
        )

    @property
    def installed_command(self) -> Path | None:
        """The file of a command such as `daphne`, unless `python` could run that name itself."""
        if not self.is_bare_name or os.path.isfile(self.target):
            return None
        if PathFinder.find_spec("__main__", [self.target]):
            return None
        folders = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable)]
        found = shutil.which(self.target, path=os.pathsep.join(folders + os.get_exec_path()))
        return Path(found) if found else None

    def command(self, loop: LoopChoice) -> list[str]:
        arguments = [argument.replace("{loop}", loop.factory) for argument in self.arguments]
        installed = self.installed_command
        if installed and not is_python_script(installed):
            return [str(installed), *arguments]
        target = str(installed or self.target)
        return [sys.executable, *interpreter_options(), self.mode or "--", target, *arguments]

    def require_exists(self) -> None:
        if self.installed_command:
            is_python_script(self.installed_command)  # It raises if that is another Python's.
        if self.mode == "-m" and not module_exists(self.target):
            raise UsageError(f"no module named {self.target!r}")
        if self.script:
            try:
                self.script.open("rb").close()
            except IsADirectoryError:
                if not PathFinder.find_spec("__main__", [self.target]):
                    raise UsageError(f"{self.target!r} is a folder without __main__.py") from None
            except OSError as error:
                also = ", and no such command is installed" * self.is_bare_name
                raise UsageError(f"cannot open {self.target!r}: {error.strerror}{also}") from None


def is_python_script(command: Path) -> bool:
    """Raises UsageError if it is another Python's, which aioev would leave on its own loop."""
    with command.open("rb") as file:
        first_line = os.fsdecode(file.readline(4096))
    if not (shebang := re.match(r"#!\s*(?:\S*/env\s+)?(\S*python[\d.t]*)\s", first_line)):
        return False
    python = Path(shebang[1])
    # One that asks for any Python on PATH gets ours.
    if os.sep in shebang[1] and python.parent.resolve() != Path(sys.executable).parent.resolve():
        raise UsageError(
            f"{command} belongs to {python}, and this aioev to {sys.executable}:"
            " install both for one Python"
        )
    return True


def interpreter_options() -> list[str]:
    """Those of `python -X dev -m aioev`, less the ones that would hide the start-up folder."""
    options: list[str] = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    if sys.flags.isolated:
        options += ["-s", "-P"]
    if getattr(sys.__stdout__, "write_through", False):
        options.append("-u")
    return [option for option in options if option not in ("-E", "-I", "-S")]


def module_exists(name: str) -> bool:
    """Whether `python -m` would find it. Unlike find_spec, this runs no parent package."""
    top, *parts = name.split(".")
    if not top:
        return False
    spec = PathFinder.find_spec(top, [os.getcwd()])
    if spec is None or spec.loader is None:  # A mere folder yields to an installed package.
        spec = importlib.util.find_spec(top) or spec
    for part in parts:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return spec is not None


def environment(
    loop: LoopChoice,
    *,
    notes: str = "",
    recordings: str = "",
    trace: bool = False,
) -> dict[str, str]:
    """The variables that startup/sitecustomize.py reads; it describes them."""
    paths = [str(STARTUP_FOLDER), os.environ.get("PYTHONPATH")]
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "AIOEV_PYTHON": f"{sys.hexversion} {os.path.realpath(sys.prefix)}",
        "AIOEV_AWAITED": "1",
        "AIOEV_LOOP": loop.factory,
        "AIOEV_LOOP_FOLDER": "" if loop.is_known else os.getcwd(),
        "AIOEV_ACCELERATE": "1" if loop.accelerate else "",
        "AIOEV_STAND_IN": " ".join(loop.stands_in_for),
        "AIOEV_NOTES": notes,
        "AIOEV_RECORDINGS": recordings,
        "AIOEV_TRACE": "1" if trace else "",
    }
