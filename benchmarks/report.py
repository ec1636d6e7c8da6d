"""The tables: a figure for each contender, then the subject's ratios and their geometric means."""

from collections.abc import Callable
from statistics import geometric_mean

from rich.console import Console

from aioev.cli.tables import format_bytes, format_number, format_seconds, print_table
from aioev.cli.text import printable
from benchmarks.contenders import ACCELERATED, AIOEV, BATCHING, FLOOR, NAMES, STOCK
from benchmarks.groups import Group
from benchmarks.results import PROMPT_RIVAL, RIVAL, Figure, Measure, Results
from benchmarks.rows import Row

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
        f"{results.machine}. Python {settings['python']}; {', '.join(versions)}."
        + (f" Samples of {settings['seconds']:g} s." if settings["seconds"] else "")
        + (f" At {settings['scale']:g} times the usual size." if settings["scale"] != 1 else "")
        + (" Beside a busy thread." if settings["busy_thread"] else "")
    )


def format_kilobytes(count: float) -> str:
    return f"{format_number(count / 1000)} kB"


def unit_of(row: Row, measure: Measure) -> Callable[[float], str]:
    if measure == "peak":
        return format_bytes
    return format_kilobytes if row.metric == "memory" else format_seconds


def format_figure(figure: Figure, unit: Callable[[float], str]) -> str:
    return unit(figure.value) + (f" ±{figure.spread:.0%}" if len(figure.rounds) > 1 else "")


def format_mean(advantages: list[float], rows: int) -> str:
    if not advantages:
        return ""
    return f"{geometric_mean(advantages):.2f}x" + f" ({len(advantages)} of {rows})" * (
        len(advantages) < rows
    )


class GroupTable:
    def __init__(self, group: Group, results: Results, measure: Measure = "cost") -> None:
        self.group, self.results, self.measure = group, results, measure
        self.figures = {row.name: results.figures(row, measure) for row in group.rows}
        self.rows = [row for row in group.rows if self.figures[row.name] or measure == "cost"]
        took_part = [name for row in self.rows for name in results.outcomes.get(row.name, {})]
        self.contenders = [
            name for name in dict.fromkeys([*NAMES, *took_part]) if name in took_part
        ]
        if group.subject != ACCELERATED and group.name != "rows":
            self.contenders = [name for name in self.contenders if name != ACCELERATED]
        others = [name for name in (RIVAL, "uvloop", STOCK, AIOEV) if name != group.subject]
        ratios = {f"vs {other}": (group.subject, other) for other in others}
        if BATCHING in self.contenders:
            ratios["vs best at once"] = (group.subject, PROMPT_RIVAL)
            ratios["batching vs best"] = (BATCHING, RIVAL)
        self.ratios = {title: pair for title, pair in ratios.items() if self.advantages(*pair)}
        self.has_floor = f"vs {RIVAL}" in self.ratios and FLOOR in self.contenders

    def advantages(self, subject: str, baseline: str) -> list[float]:
        return self.results.advantages(self.rows, subject, baseline, self.measure)

    def headers(self) -> list[str]:
        return ["Work", *self.contenders, *self.ratios, *["over floor"] * self.has_floor]

    def figure_cell(self, row: Row, contender: str) -> str:
        if figure := self.figures[row.name].get(contender):
            return format_figure(figure, unit_of(row, self.measure))
        outcome = self.results.outcome(row, contender)
        if outcome is None or not outcome.failure:
            return ""
        return "hung" if outcome.failure.startswith("timed out") else "failed"

    def ratio_cell(self, row: Row, subject: str, baseline: str) -> str:
        if not (advantage := self.results.advantage(row, subject, baseline, self.measure)):
            return ""
        return f"{advantage}" + f" {advantage.against}" * (advantage.against != baseline)

    def floor_cell(self, row: Row) -> str:
        advantage = self.results.advantage(row, self.group.subject, RIVAL, self.measure)
        if advantage is None or not (floor := self.figures[row.name].get(FLOOR)):
            return ""
        theirs, ours = advantage.theirs.value - floor.value, advantage.ours.value - floor.value
        if ours <= 0:
            return "at floor"
        return f"{theirs / ours:.2f}x" if theirs > 0 else "rival at floor"

    def quotient_cell(self, contender: str, numerator: str, denominator: str) -> str:
        above, below = (self.figures[name].get(contender) for name in (numerator, denominator))
        return f"{above.value / below.value:.2f}x" if above and below else ""

    def lines(self, titles: bool) -> list[list[str]]:
        lines = [
            [
                row.title if titles else row.name,
                *(self.figure_cell(row, contender) for contender in self.contenders),
                *(self.ratio_cell(row, *pair) for pair in self.ratios.values()),
                *[self.floor_cell(row)] * self.has_floor,
            ]
            for row in self.rows
        ]
        for title, *rows in self.group.quotients:
            lines.append([title, *(self.quotient_cell(name, *rows) for name in self.contenders)])
        if self.ratios and len(self.rows) > 1:
            blanks = [""] * len(self.contenders)
            means = [
                format_mean(self.advantages(*pair), len(self.rows)) for pair in self.ratios.values()
            ]
            lines.append(["Geometric mean", *blanks, *means])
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
    tables = {" or ".join(metrics): costs, "p99 latency": GroupTable(group, results, "p99")}
    if group.has_peaks:
        tables["peak memory"] = GroupTable(group, results, "peak")
    for metric, table in tables.items():
        if table.contenders:
            console.print(f"\n{'### ' * markdown}{group.title}: {metric}\n", style="bold")
            print_table(console, table.headers(), table.lines(titles=markdown))
    if lines := notes(group, results, costs.contenders):
        console.print("", *(f"- {printable(line)}" for line in lines), sep="\n")
