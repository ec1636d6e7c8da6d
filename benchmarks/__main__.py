"""Measure aioev beside stock asyncio, the installed rivals and a C floor."""

import argparse
import sys
from pathlib import Path

from rich.console import Console

from aioev.cli.errors import UsageError
from aioev.cli.tables import UNLIMITED_WIDTH, make_console, print_table
from benchmarks import contenders, goals, groups, native, page, report, runner, worker
from benchmarks.groups import Group
from benchmarks.results import Results


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        metavar="NAME",
        help="groups, rows, page or all (default: tasks callbacks io)",
    )
    add("--list", action="store_true", help="list the groups and their rows")
    add("--loops", help=f"some of {','.join(contenders.NAMES)} or module:callable")
    add("--rounds", type=worker.count, default=5, help="samples per figure (default: 5)")
    add("--minutes", type=worker.positive, help="start no round of a row that would end later")
    worker.add_options(parser)
    add("--json", type=Path, metavar="FILE", help="save every sample")
    add("--markdown", type=Path, metavar="FILE", help="write the tables as Markdown")
    add("--page", type=Path, metavar="FILE", help="write the manual's page, and print the goals")
    add("--chart", type=Path, metavar="FILE", help="draw the main rows as PNG or SVG")
    add("--load", type=Path, action="append", metavar="FILE", help="report on saved samples")
    arguments = parser.parse_intermixed_args()
    if arguments.chart and arguments.chart.suffix not in (".png", ".svg"):
        parser.error("the chart's name must end in .png or .svg")
    for path in filter(None, (arguments.json, arguments.markdown, arguments.page, arguments.chart)):
        if path.is_dir() or not path.parent.is_dir():
            parser.error(f"cannot write {path}")
    return arguments


def choose_loops(names: str | None) -> list[str]:
    if names is None:
        return [name for name in contenders.NAMES if contenders.is_installed(name)]
    # The tuned contender is one of the others, chosen by their first round.
    loops = sorted(dict.fromkeys(names.split(",")), key=lambda name: name == contenders.TUNED)
    for name in loops:
        if not contenders.is_installed(name):
            raise UsageError(f"{name} is not installed")
    return loops


def measure(chosen: list[Group], arguments: argparse.Namespace) -> Results:
    """The JSON is saved after every round of a row, so Ctrl-C loses little."""
    loops, named = choose_loops(arguments.loops), arguments.loops is not None
    for program in native.LIBRARIES:
        native.executable(program)
    plan = {
        row.name: taking_part
        for group in chosen
        for row in group.rows
        if not row.unavailable
        and (taking_part := [name for name in loops if runner.takes_part(name, row, chosen, named)])
    }
    results = runner.new_results(loops, arguments)
    for progress in runner.measure(plan, results, arguments.minutes):
        print(progress, file=sys.stderr)
        if arguments.json:
            results.save(arguments.json)
    return results


def load(paths: list[Path]) -> Results:
    results, *later = map(Results.load, paths)
    for each in later:
        results.update(each)
    return results


def print_report(console: Console, chosen: list[Group], results: Results, markdown: bool) -> None:
    console.print(report.describe(results), report.LEGEND, sep="\n\n")
    for group in chosen:
        report.print_group(console, group, results, markdown=markdown)


def main() -> int:
    arguments = parse_arguments()
    console = make_console()
    if arguments.list:
        rows = [(g.name, row.name, row.title) for g in groups.TABLE for row in g.rows]
        print_table(console, ("group", "row", "work"), rows, text_columns=range(3))
        return 0
    chosen = groups.select(arguments.names or groups.DEFAULT)
    if arguments.load:
        results = load(arguments.load)
        if not arguments.names:
            chosen = groups.select(results.names())
        if arguments.json:
            results.save(arguments.json)
    else:
        results = measure(chosen, arguments)
    print_report(console, chosen, results, markdown=False)
    if arguments.markdown:
        with arguments.markdown.open("w") as file:
            plain = Console(
                file=file, width=UNLIMITED_WIDTH, markup=False, emoji=False, force_terminal=False
            )
            print_report(plain, chosen, results, markdown=True)
    if arguments.page:
        arguments.page.write_text(page.write(results))
        console.print()
        print_table(console, goals.HEADERS, goals.lines(results), text_columns=(0, 3))
    if arguments.chart:
        from benchmarks import chart  # matplotlib takes a second to import.

        chart.draw(results, arguments.chart)
    return int(results.has_failure_outside_rivals())


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (UsageError, OSError) as error:
        sys.exit(f"benchmarks: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
