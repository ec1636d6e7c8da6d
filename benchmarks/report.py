"""The tables: a figure for each contender, then the subject's ratios and their geometric means."""

from collections.abc import Callable
from statistics import geometric_mean

from rich.console import Console

from aioev.cli.compare.ratios import ratio
from aioev.cli.tables import format_number, format_seconds, print_table
from aioev.cli.text import printable
from benchmarks.contenders import ACCELERATED, AIOEV, FLOOR, NAMES, NOT_RIVALS, STOCK
from benchmarks.groups import Group
from benchmarks.results import Figure, Results, fastest_rival
from benchmarks.rows import Row

RIVAL = "best rival"
METRICS = {"cpu": "CPU time", "wall": "wall time", "memory": "resident memory"}
LEGEND = (
    "Figures are per operation; ± is half the range of the rounds. A ratio above 1 means that "
    "aioev is ahead, and ~ marks one within the noise. "
    "\"Over floor\" is the best rival's cost above the C floor, divided by aioev's."
)


def describe(results: Results) -> str:
    settings = results.settings
    versions = [f"{name} {version or ''}".strip() for name, version in results.versions.items()]
    return (
        f"{results.machine}. Python {settings['python']}; {', '.join(versions)}. "
        f"Rounds: {settings['rounds']} or more, each of at least {settings['seconds']:g} s"
        + (f", at {settings['scale']:g} times the usual size" if settings["scale"] != 1 else "")
        + (", beside a busy thread." if settings["busy_thread"] else ".")
    )


def format_kilobytes(count: float) -> str:
    return f"{format_number(count / 1000)} kB"


def format_figure(figure: Figure, unit: Callable[[float], str]) -> str:
    return unit(figure.value) + (f" ±{figure.spread:.0%}" if len(figure.rounds) > 1 else "")


class GroupTable:
    def __init__(self, group: Group, results: Results, *, latency: bool = False) -> None:
        self.group, self.results, self.latency = group, results, latency
        self.figures = {row.name: results.figures(row, latency=latency) for row in group.rows}
        self.rows = [row for row in group.rows if self.figures[row.name] or not latency]
        took_part = [name for row in self.rows for name in results.outcomes.get(row.name, {})]
        self.contenders = [
            name for name in dict.fromkeys([*NAMES, *took_part]) if name in took_part
        ]
        if group.subject != ACCELERATED and group.name != "rows":
            self.contenders = [name for name in self.contenders if name != ACCELERATED]
        self.baselines: list[str] = []
        if group.subject in self.contenders:
            others = [name for name in ("uvloop", STOCK, AIOEV) if name != group.subject]
            self.baselines = [RIVAL] * any(name not in NOT_RIVALS for name in self.contenders)
            self.baselines += [name for name in others if name in self.contenders]
        self.has_floor = RIVAL in self.baselines and FLOOR in self.contenders

    def headers(self) -> list[str]:
        ratios = [f"vs {baseline}" for baseline in self.baselines]
        return ["Work", *self.contenders, *ratios, *["over floor"] * self.has_floor]

    def figure_cell(self, row: Row, contender: str) -> str:
        if figure := self.figures[row.name].get(contender):
            return format_figure(
                figure, format_kilobytes if row.metric == "memory" else format_seconds
            )
        outcome = self.results.outcome(row, contender)
        if outcome is None or not outcome.failure:
            return ""
        return "hung" if outcome.failure.startswith("timed out") else "failed"

    def pair(self, row: Row, baseline: str) -> tuple[Figure, Figure] | None:
        """The baseline's figure and the subject's, if both have one."""
        figures = self.figures[row.name]
        other = fastest_rival(figures) if baseline == RIVAL else baseline
        if other is None or other not in figures or self.group.subject not in figures:
            return None
        return figures[other], figures[self.group.subject]

    def ratio_cell(self, row: Row, baseline: str) -> str:
        if (pair := self.pair(row, baseline)) is None:
            return ""
        theirs, ours = pair
        noise = "~" * ratio(theirs.rounds, ours.rounds).within_noise
        rival = f" {fastest_rival(self.figures[row.name])}" * (baseline == RIVAL)
        return f"{noise}{theirs.value / ours.value:.2f}x{rival}"

    def floor_cell(self, row: Row) -> str:
        pair, floor = self.pair(row, RIVAL), self.figures[row.name].get(FLOOR)
        if pair is None or floor is None:
            return ""
        theirs, ours = (figure.value - floor.value for figure in pair)
        if ours <= 0:
            return "at floor"
        return f"{theirs / ours:.2f}x" if theirs > 0 else "rival at floor"

    def mean_cell(self, baseline: str) -> str:
        pairs = [pair for row in self.rows if (pair := self.pair(row, baseline))]
        if not pairs:
            return ""
        mean = geometric_mean(theirs.value / ours.value for theirs, ours in pairs)
        return f"{mean:.2f}x" + f" ({len(pairs)} of {len(self.rows)})" * (
            len(pairs) < len(self.rows)
        )

    def quotient_cell(self, contender: str, numerator: str, denominator: str) -> str:
        above, below = (self.figures[name].get(contender) for name in (numerator, denominator))
        return f"{above.value / below.value:.2f}x" if above and below else ""

    def lines(self, titles: bool) -> list[list[str]]:
        lines = [
            [
                row.title if titles else row.name,
                *(self.figure_cell(row, contender) for contender in self.contenders),
                *(self.ratio_cell(row, baseline) for baseline in self.baselines),
                *[self.floor_cell(row)] * self.has_floor,
            ]
            for row in self.rows
        ]
        for title, *rows in self.group.quotients:
            lines.append([title, *(self.quotient_cell(name, *rows) for name in self.contenders)])
        if self.baselines and len(self.rows) > 1:
            blanks = [""] * len(self.contenders)
            lines.append(["Geometric mean", *blanks, *map(self.mean_cell, self.baselines)])
        return lines


def notes(group: Group, results: Results, contenders: list[str]) -> list[str]:
    lines = []
    for row in group.rows:
        if row.name not in results.outcomes:
            lines.append(
                f"{row.name} was not measured{row.unavailable and ': it '}{row.unavailable}"
            )
        for contender in contenders:
            if (outcome := results.outcome(row, contender)) and outcome.failure:
                lines.append(f"{contender} on {row.name} {outcome.failure}")
    return lines


def print_group(console: Console, group: Group, results: Results, *, markdown: bool) -> None:
    costs = GroupTable(group, results)
    metrics = dict.fromkeys(METRICS[results.metric(row)] for row in group.rows)
    tables = {" or ".join(metrics): costs, "p99 latency": GroupTable(group, results, latency=True)}
    for metric, table in tables.items():
        if table.contenders:
            console.print(f"\n{'### ' * markdown}{group.title}: {metric}\n", style="bold")
            print_table(console, table.headers(), table.lines(titles=markdown))
    if lines := notes(group, results, costs.contenders):
        console.print("", *(f"- {printable(line)}" for line in lines), sep="\n")
