"""A comparison in words and a table, and as JSON."""

import os
import platform
from collections.abc import Iterator

from rich.text import Text

from ..tables import make_console, print_table
from ..text import count, printable
from . import verdicts
from .machine import BUSY_SHARE
from .metrics import Metric
from .ratios import RISK, SAME_WITHIN
from .results import Results

JSON_FORMAT = 1
SHORT_RUN_SECONDS = 0.25
SCOPE = "CPU time is that of all its processes, and peak memory that of the largest."


def subject(results: Results) -> list[str]:
    """What ran: the program, or each command after its letter."""
    if results.program:
        return [str(results.program)]
    return list(dict.fromkeys(f"{each.name[0]}: {each.command}" for each in results.contenders))


def method(results: Results) -> str:
    return (
        f"Means of {count(results.rounds, 'paired round')}, with {1 - RISK:.0%} confidence"
        f' intervals; "the same" is within {SAME_WITHIN - 1:.0%}.'
    )


def setting(results: Results) -> str:
    used = {each.loop.package for each in results.contenders if each.loop}
    versions = results.versions()
    software = [f"Python {versions['python']}"] * bool(used)  # A command may bring its own.
    software += [
        f"{name} {version}"
        for name, version in versions.items()
        if name in used and name != "asyncio" and version
    ]
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} CPUs"
    return ", ".join([*software, machine])


def cautions(results: Results) -> Iterator[str]:
    if results.other_work >= BUSY_SHARE:
        yield (
            f"The machine was busy: other programs used {results.other_work:.0%} of its CPU time."
            " That widens the intervals and can move the figures."
        )
    if results.program and results.has("cpu_seconds"):
        used = results.samples(results.names[0], "cpu_seconds")
        if max(used) < SHORT_RUN_SECONDS:
            yield "With so little CPU time, starting Python and importing the loop weigh heavily."
    stopping = results.stopping
    if stopping.reason == "time" and not verdicts.is_clear(results, stopping.risk):
        yield (
            f"The time limit of {stopping.seconds:g} s ended it before everything was clear."
            " A longer --time-limit narrows the intervals."
        )


def print_report(results: Results) -> None:
    console = make_console()
    baseline, *others = results.names

    def print_lines(*lines: str, style: str | None = None) -> None:
        for line in lines:
            console.print(printable(line), style=style, soft_wrap=True)

    print_lines(*subject(results), style="bold")
    if results.load:
        print_lines(f"Load: {results.load}")
    console.print()
    rows = [row for metric in results.metrics for row in metric_rows(results, metric)]
    if results.has("errors"):
        rows += [
            ["" if index else "Errors", name, f"{results.errors(name):,}", "", ""]
            for index, name in enumerate(results.names)
        ]
    kind = "Loop" if results.program else "Command"
    headers = ["Figure", kind, "Mean", f"Ratio to {baseline}", "Verdict"]
    width = len(headers) if others else 3
    print_table(console, headers[:width], (row[:width] for row in rows), text_columns=(0, 1, 3, 4))
    console.print()
    print_lines(*verdicts.conclusions(results))
    for name in others:
        _, answer = verdicts.answer(results, name)
        print_lines(f"Switch from {baseline} to {name}? {answer}", style="bold")
    if results.slower_percent is not None:
        passed, sentence = verdicts.check_limit(results)
        print_lines(sentence, style="bold green" if passed else "bold red")
    print_lines(*(f"{name} failed and is left out." for name in results.failures), style="red")
    print_lines(*cautions(results), style="yellow")
    console.print()
    print_lines(method(results), SCOPE, setting(results), style="dim")


def metric_rows(results: Results, metric: Metric) -> Iterator[list[str | Text]]:
    for index, name in enumerate(results.names):
        figure = ["" if index else metric.label, name, metric.format(results.mean(name, metric))]
        if change := results.ratio(name, results.names[0], metric):
            style = "dim" if change.within_noise else "green" if metric.improved(change) else "red"
            yield [*figure, str(change), Text(metric.verdict(change), style)]
        else:
            yield [*figure, "", ""]


def as_json(results: Results) -> dict[str, object]:
    limit = None
    if results.slower_percent is not None:
        passed = verdicts.check_limit(results)[0] and not results.interrupted
        limit = {"percent": results.slower_percent, "passed": passed and not results.is_spoilt}
    return {
        "format": JSON_FORMAT,
        "program": results.program.words if results.program else [],
        "load": results.load,
        "versions": results.versions(),
        "machine": {
            "platform": platform.platform(),
            "cpus": os.cpu_count(),
            "other_work_share": results.other_work,
            "busy": results.other_work >= BUSY_SHARE,
        },
        "loops": [
            {
                "name": each.name,
                "factory": each.loop and each.loop.factory,
                "accelerate": bool(each.loop and each.loop.accelerate),
                "as_uvloop": bool(each.loop and each.loop.as_uvloop),
                "command": each.command,
            }
            for each in results.contenders
        ],
        "interrupted": results.interrupted,
        "failures": [{"loop": name, "cause": cause} for name, cause in results.failures.items()],
        "runs": [{"loop": name, **figures} for name, figures in results.runs],
        "rounds": results.rounds,
        "stopped_by": results.stopping.reason,
        "confidence": 1 - RISK,
        "baseline": next(iter(results.names), None),
        "summary": {
            name: {metric.key: summary(results, name, metric) for metric in results.metrics}
            for name in results.names
        },
        "switch": {name: verdicts.answer(results, name)[0] for name in results.names[1:]},
        "fail_if_slower": limit,
    }


def summary(results: Results, name: str, metric: Metric) -> dict[str, object]:
    figures: dict[str, object] = {"mean": results.mean(name, metric)}
    if change := results.ratio(name, results.names[0], metric):
        figures["ratio"] = change.value
        figures["interval"] = [change.low, change.high] if change.has_interval else None
        figures["within_noise"] = change.within_noise
        if change.within_noise:
            figures["verdict"] = "same" if change.is_same else "cannot tell"
        else:
            figures["verdict"] = "better" if metric.improved(change) else "worse"
    return figures
