"""What is compared: a program on several loops, or several shell commands."""

import re
import subprocess
from argparse import Namespace
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from string import ascii_uppercase

from ..errors import RunError, UsageError
from ..loops import RIVALS, LoopChoice, choose_loop
from ..program import Program, environment
from . import processes

PROBE_TIMEOUT = 300
TRY_LOOP = """
import sys
sys.path.insert(0, sys.argv[1])
import asyncio
loop = asyncio.new_event_loop()
if not hasattr(loop, "run_forever"):
    sys.exit(f"it returned {type(loop).__name__}, not an event loop")
loop.close()
"""


@dataclass(frozen=True)
class Contender:
    name: str
    argv: list[str]
    loop: LoopChoice | None  # None for a command that is left to choose its own.
    command: str | None = None
    optional: bool = False  # A rival that nobody asked for must not spoil the comparison.


def choose_contenders(options: Namespace, program: Program | None) -> list[Contender]:
    """The first is the baseline."""
    if program is None:
        contenders = commands(options)
    elif options.commands:
        raise UsageError("give a program or --command, not both")
    else:
        program.require_exists()
        folder = program.script.resolve().parent if program.script else Path.cwd()
        contenders = [
            Contender(
                loop.name,
                program.command(loop),
                loop,
                optional=options.loops is None and loop.name in RIVALS,
            )
            for loop in choose_loops(options, folder)
        ]
    seen: Counter[str] = Counter()
    for index, each in enumerate(contenders):
        seen[each.name] += 1
        if seen[each.name] > 1:
            contenders[index] = replace(each, name=f"{each.name} #{seen[each.name]}")
    return contenders


def commands(options: Namespace) -> list[Contender]:
    if len(options.commands) > len(ascii_uppercase):
        raise UsageError(f"at most {len(ascii_uppercase)} commands can be compared")
    for command in options.commands:
        require_command("--command", command)
    named = list(zip(ascii_uppercase, options.commands, strict=False))
    if options.loops is not None:
        loops = choose_loops(options, Path.cwd())
        return [
            Contender(
                f"{letter} on {loop.name}",
                in_shell(command.replace("{loop}", loop.factory)),
                loop,
                command,
            )
            for letter, command in named
            for loop in loops
        ]
    if options.accelerate or options.as_uvloop or any("{loop}" in text for _, text in named):
        raise UsageError("with --command, {loop}, --accelerate and --as-uvloop need --loops")
    if len(named) < 2:
        raise UsageError("give a second --command to compare it with, or --loops")
    return [Contender(letter, in_shell(command), None, command) for letter, command in named]


def in_shell(command: str) -> list[str]:
    return ["/bin/sh", "-c", command]


def require_command(option: str, command: str) -> None:
    if not command.strip():
        raise UsageError(f"{option} needs a command")
    # Only a plain first word can be checked without running it. The shell knows its built-ins.
    if name := re.match(r"\s*([\w./-]+)(\s|$)", command):
        lookup = [*in_shell('command -v -- "$1"'), "sh", name[1]]
        if subprocess.run(lookup, stdout=subprocess.DEVNULL).returncode != 0:
            remedy = f" (write `python {name[1]}`)" * name[1].endswith(".py")
            raise UsageError(f"{option}: command not found: {name[1]}{remedy}")


def choose_loops(options: Namespace, folder: Path) -> list[LoopChoice]:
    """`folder` is the first in the program's `sys.path`."""
    if options.loops is None:
        names = ["asyncio", "aioev", *(name for name in RIVALS if choose_loop(name).is_installed())]
    else:
        names = [name.strip() for name in options.loops.split(",")]
    loops = []
    for name in names:
        loop = choose_loop(name, as_uvloop=options.as_uvloop)
        require_usable(loop, folder)
        loops.append(loop)
        if options.accelerate and loop.package == "aioev":
            loops.append(replace(loop, name=f"{name}+accelerate", accelerate=True))
    if options.accelerate and len(loops) == len(names):
        raise UsageError("--accelerate needs aioev in --loops")
    return loops


def require_usable(loop: LoopChoice, folder: Path) -> None:
    if loop.is_known:
        loop.require_installed()
        return
    probe = Program("-c", TRY_LOOP, (str(folder),))
    try:
        processes.run(probe.command(loop), env=environment(loop), timeout=PROBE_TIMEOUT)
    except RunError as error:
        cause = error.output.rstrip().rpartition("\n")[2] or error
        raise UsageError(f"cannot make a loop with {loop.factory}: {cause}") from None
