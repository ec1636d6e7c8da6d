"""`aioev top`: a live view of a monitored process and its workers."""

import os
import select
import sys
import termios
import tty
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from rich.console import Console, RenderableType
from rich.live import Live

from ..._monitor.snapshot import JSON_FORMAT
from ..errors import UsageError
from ..outputs import require_writable, write_json
from ..tables import make_console
from ..text import say
from .client import Snapshot, has_ended, take_snapshots
from .view import View

REFRESH_SECONDS = 1


def main(options: Namespace, program: None) -> int:
    require_writable(None, options.json)
    snapshots = take_snapshots(options.pid)
    console = make_console()
    if options.json:
        write_json(options.json, {"format": JSON_FORMAT, "processes": snapshots})
    if not (options.once or options.json) and sys.stdout.isatty():
        with suppress(KeyboardInterrupt):
            show_live(console, options.pid, snapshots)
    elif options.once or not options.json:
        with console.capture() as plain:
            console.print(render(console, snapshots, f"aioev top {options.pid}"))
        print("\n".join(line.rstrip() for line in plain.get().splitlines()))
    return 0


def render(
    console: Console, snapshots: Sequence[Snapshot], title: str, height: int | None = None
) -> RenderableType:
    try:
        return View(console, snapshots).render(title, height)
    except (LookupError, TypeError, ValueError, AttributeError):
        raise UsageError("cannot read the process's answer: is it another aioev's?") from None


@contextmanager
def single_keys() -> Iterator[list[int]]:
    """The descriptors to read them from: none unless the input is a terminal."""
    if not os.isatty(0):
        yield []
        return
    settings = termios.tcgetattr(0)
    tty.setcbreak(0)
    try:
        yield [0]
    finally:
        termios.tcsetattr(0, termios.TCSAFLUSH, settings)


def show_live(console: Console, pid: int, snapshots: Sequence[Snapshot]) -> None:
    with single_keys() as keyboard, Live(console=console, screen=True, auto_refresh=False) as live:
        while True:
            title = f"aioev top {pid} (q quits)"
            live.update(render(console, snapshots, title, console.height), refresh=True)
            is_typed = select.select(keyboard, [], [], REFRESH_SECONDS)[0]
            if is_typed and os.read(0, 1) in (b"q", b"Q", b""):
                return
            try:
                snapshots = take_snapshots(pid)
            except UsageError:
                if has_ended(pid):
                    break
                snapshots = [{"pid": pid, "problem": "No monitored loop is running just now."}]
    say(f"process {pid} has ended")
