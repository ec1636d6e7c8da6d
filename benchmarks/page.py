"""docs/performance.md: the text of page.md, with the figures of one run."""

import string
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from aioev.cli.tables import format_number
from benchmarks import report
from benchmarks.causes import CAUSES, NOISE, UNKNOWN
from benchmarks.contenders import ACCELERATED, AIOEV, BATCHING, MONITORED, STOCK, TUNED
from benchmarks.groups import GROUPS, PAGE_INTERFACES, PAGE_SCALE, Group
from benchmarks.results import PROMPT_RIVAL, RIVAL, Measure, Results, resolve
from benchmarks.rows import ROWS, Row

BEHIND = 0.97


@dataclass(frozen=True)
class Column:
    """A contender's figure or, given a baseline, its advantage over that."""

    title: str
    contender: str
    baseline: str = ""
    measure: Measure = "cost"

    def cell(self, results: Results, row: Row) -> str:
        if self.baseline:
            return str(results.advantage(row, self.contender, self.baseline, self.measure) or "")
        figures = results.figures(row, self.measure)
        if (name := resolve(self.contender, figures)) not in figures:
            outcome = results.outcome(row, name)
            return "failed" if outcome and outcome.failure else ""
        figure = report.unit_of(row, self.measure)(figures[name].value)
        return figure + f" {name}" * (name != self.contender and self.measure == "cost")

    def mean(self, results: Results, rows: list[Row]) -> str:
        found = results.advantages(rows, self.contender, self.baseline, self.measure)
        return f"**{report.format_mean(found, len(rows))}**" if len(found) > 1 else ""


ON_STOCK, ON_AIOEV = Column("asyncio", STOCK), Column("aioev", AIOEV)
BEST, GAIN = Column("Best rival", RIVAL), Column("Ratio", AIOEV, RIVAL)
PLAIN = (ON_STOCK, BEST, ON_AIOEV, GAIN)
SERVICES = (
    *PLAIN,
    Column("Tuned rival", TUNED),
    Column("p99", AIOEV, measure="p99"),
    Column("p99 ratio", AIOEV, RIVAL, "p99"),
    Column("Peak memory", AIOEV, measure="peak"),
    Column("Of asyncio's", STOCK, AIOEV, "peak"),
)
WRITES = (
    ON_STOCK,
    Column("Best rival that writes at once", PROMPT_RIVAL),
    ON_AIOEV,
    Column("Ratio", AIOEV, PROMPT_RIVAL),
    Column("zuvloop", "zuvloop"),
    Column("Batching loop", BATCHING),
    Column("Ratio to the best of all", BATCHING, RIVAL),
)
TASKS = (*PLAIN, Column("With `accelerate()`", ACCELERATED, RIVAL))
INTERFACES = Group("interfaces", "", f"{PAGE_INTERFACES} {GROUPS['threads'].row_names}")
HELPERS = Group("helpers", "helpers and the timed sleep", GROUPS["accelerated"].row_names)
TABLES = {
    "services": (SERVICES, [GROUPS["services"], GROUPS["half_load"]]),
    "apps": (WRITES, [GROUPS["apps"]]),
    "tasks": (TASKS, [GROUPS["tasks"], GROUPS["callbacks"], HELPERS, Group("", "", PAGE_SCALE)]),
    "io": (WRITES, [GROUPS["io"]]),
    "interfaces": (PLAIN, [INTERFACES]),
    "memory": (PLAIN, [Group("", "", GROUPS["memory"].row_names)]),
}


def markdown(headers: Sequence[str], lines: Iterable[Sequence[str]], align: str) -> str:
    rule = ["---", *[align] * (len(headers) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headers, rule, *lines))


def table_lines(
    results: Results, columns: Sequence[Column], groups: list[Group]
) -> Iterator[list[str]]:
    """A group that has a title ends in its means."""
    shown = set()
    for group in groups:
        for row in group.rows:
            if row.name in results.outcomes and row.name not in shown:
                shown.add(row.name)
                rate = results.rates.get(row.name)
                title = f"{row.title}: {format_number(rate)} a second" if rate else row.title
                yield [title, *(column.cell(results, row) for column in columns)]
        means = [column.mean(results, group.rows) for column in columns]
        if group.title and any(means):
            yield [f"**Mean: {group.title[0].lower()}{group.title[1:]}**", *means]


def losses(results: Results) -> str:
    """Each row of the page whose cost is behind a rival's, gathered under its cause."""
    found: dict[str, dict[str, None]] = {}
    for columns, groups in TABLES.values():
        ratios = [c for c in columns if c.baseline and c.measure == "cost"]
        for row in (row for group in groups for row in group.rows):
            for column in ratios:
                advantage = results.advantage(row, column.contender, column.baseline)
                if advantage and advantage.value < BEHIND:
                    cause = CAUSES.get(row.name, NOISE if advantage.within_noise else UNKNOWN)
                    found.setdefault(cause, {})[row.title] = None
    lines = [("; ".join(titles), cause) for cause, titles in found.items()]
    return markdown(("Work", "Cause"), lines, "---") if lines else "No row of this run is."


def write(results: Results) -> str:
    parts = {
        name: markdown(
            ["Work", *(column.title for column in columns)],
            table_lines(results, columns, groups),
            "--:",
        )
        for name, (columns, groups) in TABLES.items()
    }
    rounds = {
        len(outcome.samples)
        for name in results.outcomes
        if not ROWS[name].most_rounds and (outcome := results.outcome(ROWS[name], AIOEV))
    } or {1}
    monitor = results.advantage(ROWS["uvicorn"], AIOEV, MONITORED)
    return string.Template(Path(__file__).with_name("page.md").read_text()).substitute(
        parts,
        machine=report.describe(results),
        rounds=" to ".join(map(str, sorted({min(rounds), max(rounds)}))),
        monitor=f"{monitor} as much" if monitor else "an amount that this run did not measure",
        losses=losses(results),
    )
