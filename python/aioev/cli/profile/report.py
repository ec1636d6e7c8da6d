"""The findings, for people."""

import os
import sys
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from rich.console import Console
from rich.text import Text

from ..._health import Lag
from ..._monitor.figures import lag_as_json
from ..._monitor.stalls import ASYNCIO, INTERRUPTIONS, Place, Stall
from .. import places
from ..tables import as_shown, format_seconds, make_console, print_table
from ..text import count, printable
from .findings import Findings

SHOWN_STALLS = 6
SHOWN_STALLS_PER_WORK = 2  # So that one culprit does not hide the next.
SHOWN_WAITS = 6
SHOWN_IN_A_NOTE = 3
WIDE = 120  # Columns. A narrower terminal gets each file under its name.
NOTABLE_SHARE = 0.1

SEEN_AT = {"blocking": "blocked at", "gil": "held at"}


def print_report(findings: Findings, top: int) -> None:
    console = make_console()
    print_work(console, findings, top)
    print_stalls(console, findings)
    print_waits(console, findings, top)
    print_load(console, findings)


def location(place: Place) -> str:
    return places.location(place, (os.getcwd(), *sys.path))


def line_of_code(place: Place) -> str:
    return f"{location(place)} in {place.name}: {place.source}".removesuffix(": ")


def print_line(console: Console, line: str, style: str = "") -> None:
    console.print(printable(line), style=style, soft_wrap=True)


def print_places(
    console: Console, headers: Sequence[str], rows: Sequence[tuple[Place, Sequence[str]]]
) -> None:
    """A table whose first header is that of the places' names."""

    def name_cells(place: Place) -> list[str | Text]:
        if console.width >= WIDE:
            return [place.name, location(place)]
        name = as_shown(console, place.name)
        if place.file:
            name.append("\n  ").append(as_shown(console, location(place)).plain, "dim")
        return [name]

    names = [headers[0], "File"][: 1 if console.width < WIDE else 2]
    cells = [[*name_cells(place), *figures] for place, figures in rows]
    print_table(console, [*names, *headers[1:]], cells, text_columns=range(len(names)))


def print_work(console: Console, findings: Findings, top: int) -> None:
    held = sum(totals.seconds for totals in findings.work.values()) or 1
    rows = [
        (
            place,
            [
                format_seconds(totals.seconds),
                f"{totals.seconds / held:.0%}",
                f"{totals.times:,}",
                format_seconds(totals.longest),
                "" if place in INTERRUPTIONS.values() else format_seconds(totals.waited),
            ],
        )
        for place, totals in islice(findings.work.items(), top)
    ]
    console.print("\nWhat held the loop", style="bold")
    headers = ["Coroutine or callback", "Held", "Share", "Steps", "Longest", "Waiting"]
    print_places(console, headers, rows)
    if len(findings.work) > top:
        console.print(f"And {len(findings.work) - top:,} more: see --top or --json.", style="dim")
    console.print("Waiting is the time that it was ready while other work ran.", style="dim")
    holders = sorted(findings.holders.items(), key=lambda row: row[1].seconds, reverse=True)
    for place, (seconds, thread) in holders[:SHOWN_IN_A_NOTE]:
        if seconds >= NOTABLE_SHARE * findings.gil:
            who = f"Thread {thread!r} kept the GIL from the loop for {format_seconds(seconds)}"
            print_line(console, f"{who}, at {line_of_code(place)}")


def print_stalls(console: Console, findings: Findings) -> None:
    console.print("\nLongest stalls", style="bold")
    shown: Counter[Place] = Counter()
    for stall in findings.stalls:
        has_room = shown.total() < SHOWN_STALLS and shown[stall.work] < SHOWN_STALLS_PER_WORK
        if has_room and not stall.is_startup:
            shown[stall.work] += 1
            print_stall(console, stall, findings.started)
    if not shown:
        console.print("None: no step took as long as 1 ms.")


def print_stall(console: Console, stall: Stall, origin: float) -> None:
    def print_detail(label: str, text: str) -> None:
        print_line(console, f"{'':9}{label:13}{text}")

    is_own = stall.cause not in INTERRUPTIONS
    what = f"{stall.explain()} in {stall.step.name}" if is_own else stall.explain()
    title = f"{format_seconds(stall.seconds):>7}  {what}, at {stall.start - origin:.2f} s"
    print_line(console, title, "yellow")
    if is_own and stall.resumed_from:
        print_detail("resumed from", line_of_code(stall.resumed_from))
    elif is_own and stall.step.file:
        print_detail("started at", location(stall.step))
    labels = SEEN_AT.get(stall.cause, "running at"), "inside"
    for label, place in zip(labels, stall.seen_at, strict=False):
        print_detail(label, line_of_code(place))
    if not is_own and stall.step != ASYNCIO:
        print_detail("interrupted", stall.step.name)


def print_waits(console: Console, findings: Findings, top: int) -> None:
    rows = [
        (
            place,
            [
                format_seconds(totals.seconds),
                f"{totals.times:,}",
                format_seconds(totals.seconds / totals.times),
                format_seconds(totals.longest),
            ],
        )
        for place, totals in islice(findings.waits.items(), min(top, SHOWN_WAITS))
    ]
    if rows:
        console.print("\nWhere tasks waited", style="bold")
        print_places(console, ["Await in", "Suspended", "Times", "Mean", "Longest"], rows)


def format_lag(lag: Lag) -> str:
    return ", ".join(f"{name} {format_seconds(value)}" for name, value in lag_as_json(lag).items())


def print_load(console: Console, findings: Findings) -> None:
    threads = len(findings.records)
    over = f", over {threads} threads in {count(findings.processes, 'process')}"
    console.print(
        f"\nThe loop was busy for {findings.busy_share:.1%} of {format_seconds(findings.running)}"
        f"{over if threads > 1 else ''}."
    )
    console.print(f"Loop lag: {format_lag(findings.lag)}.")
    if findings.startup_lag.seconds:
        heaviest = ", ".join(
            f"{place.name} {format_seconds(totals.seconds)}"
            for place, totals in islice(findings.startup_work.items(), SHOWN_IN_A_NOTE)
        )
        took = format_seconds(findings.startup_lag.seconds)
        note = f"Start-up took {took}, and is left out of the tables and the lag: {heaviest}."
        print_line(console, note)
    if findings.starved >= NOTABLE_SHARE * findings.busy > 0:
        console.print(
            f"The machine was busy: for {format_seconds(findings.starved)} of those times the loop"
            " could have run, but was not scheduled."
        )
    if findings.dropped_events:
        console.print(
            f"The trace dropped its oldest {count(findings.dropped_events, 'event')} to bound"
            " memory. It keeps the longest stalls, and the figures above count every step."
        )
