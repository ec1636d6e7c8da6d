"""`aioev profile`: run the program, then show what held up its loop."""

import os
import pickle
import sys
import tempfile
from argparse import Namespace
from collections import Counter
from pathlib import Path

from rich.console import Console
from rich.text import Text

from ..loops import loop_from
from ..outputs import require_writable, write_json
from ..program import Program, environment
from ..tables import format_seconds, make_console, print_table
from ..text import count, printable, say
from .findings import Findings, source_line
from .foreground import run_in_foreground
from .records import Place, Stall
from .trace import write_trace

SHOWN_STALLS = 6
SHOWN_STALLS_PER_WORK = 3  # So that one culprit does not hide the next.
WIDE = 120  # Columns. A narrower terminal gets each file under its name.


def main(options: Namespace, program: Program) -> int:
    program.require_exists()
    require_writable(program, options.json, options.trace)
    loop = loop_from(options)
    with tempfile.TemporaryDirectory(prefix="aioev-", ignore_cleanup_errors=True) as folder:
        env = environment(loop, recordings=Path(folder), trace=bool(options.trace))
        status = run_in_foreground(program.command(loop), os.environ | env)
        records = [pickle.loads(path.read_bytes()) for path in Path(folder).glob("*.record")]
    if not records:
        say("nothing was recorded: the program ran no aioev loop, or was killed")
        return status or 1
    findings = Findings(records)
    if options.json:
        write_json(options.json, findings.as_json(program.words))
    if options.trace:
        write_trace(options.trace, findings)
    console = make_console()
    print_work(console, findings, options.top)
    print_stalls(console, findings)
    print_load(console, findings)
    return status


def location(place: Place) -> str:
    """File and line, relative to the innermost folder that the reader knows."""
    if place.file is None:
        return ""
    path = Path(place.file)
    folders = [Path(folder) for folder in (os.getcwd(), *sys.path) if path.is_relative_to(folder)]
    known = max(folders, key=lambda folder: len(folder.parts), default=None)
    return f"{path.relative_to(known) if known and known.name else path}:{place.line}"


def name_cells(console: Console, place: Place) -> list[str | Text]:
    if console.width >= WIDE:
        return [place.name, location(place)]
    below = f"\n  {printable(location(place))}" if place.file else ""
    return [Text.assemble(printable(place.name), (below, "dim"))]


def print_work(console: Console, findings: Findings, top: int) -> None:
    work = findings.work()
    held = sum(totals.held for _, totals in work)
    rows = [
        [
            *name_cells(console, place),
            format_seconds(totals.held),
            f"{totals.held / held:.0%}",
            f"{totals.steps:,}",
            format_seconds(totals.longest),
            format_seconds(totals.waited),
        ]
        for place, totals in work[:top]
    ]
    console.print("\nWhat held the loop", style="bold")
    names = ["Coroutine or callback", "File"][: 1 if console.width < WIDE else 2]
    headers = [*names, "Held", "Share", "Steps", "Longest", "Waiting"]
    print_table(console, headers, rows, text_columns=range(len(names)))
    if len(work) > top:
        console.print(f"And {len(work) - top:,} more: see --top or --json.", style="dim")
    console.print("Waiting is the time that it was ready while other work ran.", style="dim")


def print_stalls(console: Console, findings: Findings) -> None:
    console.print("\nLongest stalls", style="bold")
    shown: Counter[Place] = Counter()
    for stall in findings.stalls():
        if shown.total() < SHOWN_STALLS and shown[stall.work] < SHOWN_STALLS_PER_WORK:
            shown[stall.work] += 1
            print_stall(console, stall, findings.started)
    if not shown:
        console.print("None: no step took as long as 1 ms.")


def print_stall(console: Console, stall: Stall, origin: float) -> None:
    def print_place(label: str, place: Place) -> None:
        line = f"{'':9}{label:13}{location(place)} in {place.name}: {source_line(place)}"
        console.print(printable(line.removesuffix(": ")), soft_wrap=True)

    title = (
        f"{format_seconds(stall.seconds):>7}  {stall.work.name}, at {stall.start - origin:.2f} s"
    )
    console.print(printable(title), style="yellow")
    if stall.resumed_from:
        print_place("resumed from", stall.resumed_from)
    elif stall.work.file:
        console.print(printable(f"{'':9}{'started at':13}{location(stall.work)}"))
    for label, place in zip(("blocked at", "inside"), stall.seen_at, strict=False):
        print_place(label, place)


def print_load(console: Console, findings: Findings) -> None:
    threads = len(findings.records)
    over = f", over {threads} threads in {count(findings.processes, 'process')}"
    console.print(
        f"\nThe loop was busy for {findings.busy_share:.1%} of {format_seconds(findings.running)}"
        f"{over if threads > 1 else ''}."
    )
    lag = ", ".join(f"{name} {format_seconds(value)}" for name, value in findings.lag().items())
    console.print(f"Loop lag: {lag}.")
    if findings.dropped_events:
        console.print(
            f"The trace dropped its oldest {count(findings.dropped_events, 'event')} to bound"
            " memory. It keeps the longest stalls, and the figures above count every step."
        )
