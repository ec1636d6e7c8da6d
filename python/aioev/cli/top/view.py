"""Snapshots, for people. The workers' figures are added up, after a line for each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from ..._monitor.stalls import Place
from ..places import location
from ..tables import as_shown, format_seconds
from ..text import count
from .client import Snapshot

MOST_ROWS = 10
STALLS_PER_CULPRIT = 2  # So that one does not hide the next.
LEAST_SHARE = 0.001

Row = dict[str, Any]


class Section(NamedTuple):
    title: str
    headers: Sequence[str]  # Figures, and then `texts` columns of text.
    texts: int
    rows: Sequence[Sequence[str]]


def place_of(row: Row) -> Place:
    return Place(row["name"], row["file"], row["line"])


class View:
    def __init__(self, console: Console, snapshots: Sequence[Snapshot]) -> None:
        self.console = console
        self.snapshots = snapshots
        self.folders = {folder for each in snapshots for folder in each.get("folders", ())}
        self.loops = [
            {**loop, "pid": each["pid"]} for each in snapshots for loop in each.get("loops", ())
        ]
        self.window = sum(loop["window_seconds"] for loop in self.loops) or 1

    def rows(self, key: str) -> list[Row]:
        return [{**row, "pid": loop["pid"]} for loop in self.loops for row in loop[key]]

    def where(self, row: Row) -> str:
        text = f"{location(place_of(row), self.folders)}  {row.get('source', '')}"
        return text.strip()

    def summary(self) -> Section:
        rows = [
            [
                str(loop["pid"]),
                f"{loop['busy_share']:.0%}",
                *(format_seconds(loop["lag_seconds"][rank]) for rank in ("p50", "p99", "max")),
                f"{loop['tasks']:,}",
                f"{loop['stall_count']:,}",
                loop["thread"],
            ]
            for loop in self.loops
        ]
        headers = ["PID", "Busy", "Lag p50", "p99", "max", "Tasks", "Stalls", "Thread"]
        seconds = max((loop["window_seconds"] for loop in self.loops), default=0)
        return Section(f"Loops, over the last {seconds:.0f} s", headers, 1, rows)

    def stall_lines(self, stall: Row) -> list[str]:
        """Its cause, and under that the line to blame."""
        what = stall["explanation"]
        if stall["cause"] not in ("collector", "gil"):
            what += f" in {stall['name']}"
        what += " (start-up)" * stall["startup"]
        return [what, *(f"  {self.where(place)}" for place in stall["seen_at"][:1])]

    def alarms(self) -> Iterator[str]:
        for each in self.snapshots:
            yield from each.get("problem", "").splitlines()
            if each.get("loops") == []:
                yield f"Process {each['pid']} is monitored, but no loop is running in it."
        for loop in self.loops:
            if stall := loop["current_stall"]:
                what, *where = self.stall_lines(stall)
                length = format_seconds(stall["seconds"])
                yield f"Process {loop['pid']} is stalled now, for {length} so far: {what}"
                yield from where

    def stalls(self) -> Section:
        rows = []
        shown: Counter[object] = Counter()
        has_workers = len(self.snapshots) > 1
        for stall in sorted(self.rows("stalls"), key=lambda stall: stall["seconds_ago"]):
            what, *where = self.stall_lines(stall)
            culprit = stall["cause"], stall["name"], *where
            shown[culprit] += 1
            if shown[culprit] <= STALLS_PER_CULPRIT:
                figures = [f"{stall['seconds_ago']:,.0f} s", format_seconds(stall["seconds"])]
                figures[:0] = [str(stall["pid"])] * has_workers
                rows.append((shown[culprit], [*figures, "\n".join([what, *where])]))
        # Each culprit once before any twice, as a small screen cuts the list short.
        rows.sort(key=lambda row: row[0])
        headers = [*["PID"] * has_workers, "Ago", "Length", "Cause"]
        return Section("Recent stalls", headers, 1, [cells for _, cells in rows])

    def work(self) -> Section:
        held: Counter[Place] = Counter()
        for row in self.rows("work"):
            held[place_of(row)] += row["held_seconds"]
        holders = sorted(self.rows("gil_holders"), key=lambda row: row["seconds"], reverse=True)
        rows = []
        for rank, (place, seconds) in enumerate(held.most_common()):
            where = location(place, self.folders)
            if place.name == "(waiting for the GIL)" and holders:
                where = f"held at {location(place_of(holders[0]), self.folders)}"
                where += f" in {holders[0]['name']}"
            if rank == 0 or seconds / self.window >= LEAST_SHARE:
                share = f"{seconds / self.window:.1%}"
                rows.append([share, format_seconds(seconds), place.name, where])
        return Section("Heaviest on the loop", ["Share", "Held", "Work", "File"], 2, rows)

    def waits(self) -> Section:
        sites: dict[Place, Row] = {}
        for row in self.rows("waits"):
            site = sites.setdefault(place_of(row), {**row, "tasks": 0})
            site["tasks"] += row["tasks"]
            site["longest_seconds"] = max(site["longest_seconds"], row["longest_seconds"])
        ranked = sorted(sites.values(), key=lambda s: (s["tasks"], s["longest_seconds"]))
        rows = [
            [f"{s['tasks']:,}", format_seconds(s["longest_seconds"]), s["name"], self.where(s)]
            for s in reversed(ranked)
        ]
        return Section("Where tasks are waiting", ["Tasks", "Longest", "In", "Await"], 2, rows)

    def text(self, text: str, style: str = "") -> Text:
        lines = [as_shown(self.console, line) for line in text.split("\n")]
        return Text("\n", style, no_wrap=True, overflow="ellipsis").join(lines)

    def table(self, section: Section, most_lines: int) -> Iterator[RenderableType]:
        table = Table(box=None, pad_edge=False, header_style="dim", expand=self.console.is_terminal)
        first_text, last = len(section.headers) - section.texts, len(section.headers) - 1
        for index, header in enumerate(section.headers):
            table.add_column(
                header,
                justify="left" if index >= first_text else "right",
                no_wrap=True,
                ratio=1 if index == last else None,  # It alone gives way on a narrow screen.
                max_width=None if index == last else self.console.width // 3,
            )
        for row in section.rows:
            most_lines -= 1 + row[-1].count("\n")
            if most_lines >= 0 or not table.rows:
                table.add_row(*map(self.text, row))
        hidden = len(section.rows) - table.row_count
        note = ": none" if not section.rows else f" (and {hidden:,} more)" if hidden else ""
        yield Text.assemble((section.title, "bold"), note)
        if section.rows:
            yield table

    def render(self, title: str, height: int | None = None) -> RenderableType:
        """To fit a screen of this height, if there is one."""
        summary, *sections = self.summary(), self.stalls(), self.work(), self.waits()
        alarms = [self.text(alarm, "bold red") for alarm in self.alarms()]
        heading = f"{title}: {count(len(self.snapshots), 'monitored process')}"
        parts: list[RenderableType] = [self.text(heading), *alarms]
        if not self.loops:
            return Group(*parts)
        loops = len(summary.rows) if height is None else min(len(summary.rows), height // 4)
        spacing = [""] * (height is None or height >= 36)
        parts += [*spacing, *self.table(summary, loops)]
        wanted = [
            min(sum(1 + row[-1].count("\n") for row in section.rows), 2 * MOST_ROWS)
            for section in sections
        ]
        if height is None:
            wanted[1:] = MOST_ROWS, MOST_ROWS
        else:
            room = height - 1 - len(alarms) - loops - 4 * (2 + len(spacing))
            while sum(wanted) > max(room, 0):
                wanted[wanted.index(max(wanted))] -= 1
        for section, lines in zip(sections, wanted, strict=True):
            parts += [*spacing, *self.table(section, lines)]
        return Group(*parts)
