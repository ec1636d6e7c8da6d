"""`aioev compare`: measure the program on each loop."""

import os
import select
import shutil
import signal
import stat
import sys
import tempfile
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from rich.text import Text

from ..errors import RunError, UsageError
from ..loops import KNOWN_LOOPS, LoopChoice, aioev_loop, choose_loop, installed_loops
from ..outputs import require_writable, write_json, writing
from ..program import Program, environment
from ..tables import make_console, print_table
from ..text import count, printable, say
from . import processes
from .results import Comparison, Metric
from .rounds import interleave
from .trials import RUN_TIMEOUT, Figures, Trial, choose_traffic

SCOPE = "CPU time is that of all its processes, and peak memory that of the largest."
SHOWN_OUTPUT_LINES = 50
INPUT_WAIT_SECONDS = 0.5
TRY_LOOP = """
import sys
sys.path.insert(0, sys.argv[1])
import asyncio
loop = asyncio.new_event_loop()
if not hasattr(loop, "run_forever"):
    sys.exit(f"it returned {type(loop).__name__}, not an event loop")
loop.close()
"""


def main(options: Namespace, program: Program) -> int:
    program.require_exists()
    if options.plot and options.plot.suffix.lower() not in (".png", ".svg"):
        raise UsageError(f"cannot draw {str(options.plot)!r}: its name must end in .png or .svg")
    require_writable(program, options.json, options.plot)
    traffic = choose_traffic(options)
    loops = choose_loops(options, program)
    # A rival that nobody asked for should not spoil the comparison of the others.
    rivals = {loop.name for loop in loops if loop.package not in ("asyncio", "aioev")}
    optional = rivals if options.loops is None else set()

    with tempfile.TemporaryDirectory(prefix="aioev-") as folder, one_interrupt() as disarm:
        stdin = keep_input(Path(folder, "stdin"))
        trial = Trial(program, traffic, options.timeout, stdin, Path(folder, "notes"))
        comparison = Comparison(trial, loops)
        try:
            with suppress(RunError):
                measure_all(comparison, options.runs or (5 if traffic else 10), optional)
            disarm()
        except KeyboardInterrupt:
            comparison.interrupted = True
        if options.json:
            write_json(options.json, comparison.as_json())

    if comparison.names and comparison.failures.keys() <= optional:
        print_report(comparison)
        if options.plot:
            from .plot import draw  # Slow to import.

            with writing(options.plot):
                draw(comparison, options.plot)
    if comparison.interrupted:
        say(f"interrupted after {count(len(comparison.runs), 'finished run')}")
        return 128 + signal.SIGINT
    return 1 if comparison.failures else 0


def choose_loops(options: Namespace, program: Program) -> list[LoopChoice]:
    if options.loops is None:
        loops = installed_loops()
    else:
        loops = [choose_loop(name.strip()) for name in options.loops.split(",")]
    for loop in loops:
        require_usable(loop, program)
    if options.accelerate:
        factories = [loop.factory for loop in loops]
        if KNOWN_LOOPS["aioev"] not in factories:
            raise UsageError("--accelerate needs aioev in --loops")
        loops.insert(factories.index(KNOWN_LOOPS["aioev"]) + 1, aioev_loop(accelerate=True))
    seen: Counter[str] = Counter()
    for index, loop in enumerate(loops):
        seen[loop.name] += 1
        if seen[loop.name] > 1:
            loops[index] = replace(loop, name=f"{loop.name} #{seen[loop.name]}")
    return loops


def require_usable(loop: LoopChoice, program: Program) -> None:
    if loop.factory in KNOWN_LOOPS.values():
        if not loop.is_installed():
            raise UsageError(
                f"the loop {loop.package} is not installed: pip install {loop.package}"
            )
        return
    folder = program.script.resolve().parent if program.script else Path.cwd()
    probe = Program("-c", TRY_LOOP, (str(folder),))
    try:
        processes.run(probe.command(loop), env=environment(loop), timeout=RUN_TIMEOUT)
    except RunError as error:
        cause = error.output.rstrip().rpartition("\n")[2] or error
        raise UsageError(f"cannot make a loop with {loop.factory}: {cause}") from None


def keep_input(copy: Path) -> Path | None:
    """Save redirected or piped standard input, so that every run reads the same."""
    if sys.__stdin__ is None:
        return None
    mode = os.fstat(0).st_mode
    if not stat.S_ISREG(mode) and not stat.S_ISFIFO(mode):
        return None
    # Job runners often leave a pipe open that never brings anything.
    if not select.select([0], [], [], INPUT_WAIT_SECONDS)[0]:
        say("nothing has arrived on standard input, so the runs get none")
        return None
    with open(0, "rb", closefd=False) as source, copy.open("wb") as destination:
        shutil.copyfileobj(source, destination)
    return copy


@contextmanager
def one_interrupt() -> Iterator[Callable[[], None]]:
    """Ctrl-C or SIGTERM raises KeyboardInterrupt once, so that a second cannot lose the runs."""
    armed = True

    def disarm() -> None:
        nonlocal armed
        armed = False

    def interrupt(number: int, frame: object) -> None:
        if armed:
            disarm()
            raise KeyboardInterrupt

    previous = {each: signal.signal(each, interrupt) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield disarm
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)


def measure_all(comparison: Comparison, runs: int, optional: Set[str]) -> None:
    """Add the runs. A failure is reported at once, and raised unless its loop is optional."""
    loops = {loop.name: loop for loop in comparison.loops}
    traffic = comparison.trial.traffic

    def measure(name: str) -> Figures | None:
        if name in comparison.failures:
            return None
        try:
            return comparison.trial.measure(loops[name])
        except RunError as error:
            comparison.failures[name] = str(error)
            report_failure(name, error)
            if name not in optional:
                raise
            say(f"going on without {name}")
            return None

    warmups = 0 if traffic and traffic.warm_up else 1
    for name, figures in interleave(list(loops), measure, runs=runs, warmups=warmups):
        if figures:
            comparison.runs.append((name, figures))


def report_failure(name: str, error: RunError) -> None:
    say(f"the run on {name} failed: {error}")
    if "timed out" in str(error):
        say("--timeout sets the limit; a server needs --url, or --load with --port")
    if lines := error.output.expandtabs().splitlines()[-SHOWN_OUTPUT_LINES:]:
        say("its error output ends with:")
        print(*(f"  {printable(line)}" for line in lines), sep="\n", file=sys.stderr)


def print_report(comparison: Comparison) -> None:
    console = make_console()
    console.print(printable(str(comparison.trial.program)), style="bold")
    if comparison.trial.traffic:
        console.print(printable(f"Load: {comparison.trial.traffic.description}"))
    console.print()
    rows = [row for metric in comparison.metrics for row in metric_rows(comparison, metric)]
    if comparison.has("errors"):
        rows += [
            ["" if index else "Errors", name, f"{comparison.errors(name):,}", "", ""]
            for index, name in enumerate(comparison.names)
        ]
    headers = ["Figure", "Loop", "Mean", f"Ratio to {comparison.names[0]}", "Verdict"]
    width = len(headers) if len(comparison.names) > 1 else 3
    print_table(console, headers[:width], (row[:width] for row in rows), text_columns=(0, 1, 3, 4))
    console.print()
    for conclusion in comparison.conclusions():
        console.print(conclusion, style="bold")
    for name in comparison.failures:
        console.print(f"{name} failed and is left out.", style="red")
    console.print(comparison.method(), SCOPE, comparison.setting(), sep="\n", style="dim")


def metric_rows(comparison: Comparison, metric: Metric) -> Iterator[list[str | Text]]:
    for index, name in enumerate(comparison.names):
        figure = ["" if index else metric.label, name, metric.format(comparison.mean(name, metric))]
        if change := comparison.ratio(name, comparison.names[0], metric):
            style = "dim" if change.within_noise else "green" if metric.improved(change) else "red"
            yield [*figure, str(change), Text(metric.verdict(change), style)]
        else:
            yield [*figure, "", ""]
