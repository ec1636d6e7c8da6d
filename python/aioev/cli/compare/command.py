"""`aioev compare`: measure each contender in turn until the answer is clear."""

import os
import select
import shutil
import signal
import stat
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from .. import scratch
from ..errors import RunError, RunTimeout, UsageError
from ..outputs import require_writable, write_json, writing
from ..packages import require_packages
from ..program import Program
from ..text import count, printable, say
from . import verdicts
from .contenders import choose_contenders
from .machine import OtherWork
from .report import as_json, print_report
from .results import Results
from .rounds import interleave
from .stopping import FIRST_LOOK, Stopping
from .trials import Figures, Trial, choose_traffic

TIME_LIMIT = 60
SERVER_TIME_LIMIT = 180
TOO_SLOW = 3  # The exit status.
SHOWN_OUTPUT_LINES = 50
INPUT_WAIT_SECONDS = 0.5


def main(options: Namespace, program: Program | None) -> int:
    if options.plot:
        if options.plot.suffix.lower() not in (".png", ".svg"):
            raise UsageError(f"cannot draw {str(options.plot)!r}: it must end in .png or .svg")
        require_packages("--plot", "matplotlib")
    require_writable(program, options.json, options.plot, reads=options.body_file)

    with scratch.folder() as folder:
        traffic = choose_traffic(options)
        contenders = choose_contenders(options, program)
        if options.fail_if_slower is not None and len(contenders) < 2:
            raise UsageError("--fail-if-slower needs two loops or commands to compare")
        stopping = choose_stopping(options, alone=len(contenders) < 2, server=bool(traffic))
        load = traffic.description if traffic else None
        results = Results(contenders, stopping, program, load, options.fail_if_slower)
        trial = Trial(traffic, options.timeout, keep_input(folder / "stdin"))
        other_work = OtherWork()
        with one_interrupt() as disarm:
            try:
                with suppress(RunError):
                    measure_all(results, trial)
                disarm()
            except KeyboardInterrupt:
                results.interrupted = True
            results.other_work = other_work.share()
            give_results(results, options.json, options.plot)

    if results.interrupted:
        say(f"interrupted after {count(len(results.runs), 'finished run')}")
        return 128 + signal.SIGINT
    if results.failures:
        return 1
    return 0 if results.slower_percent is None or verdicts.check_limit(results)[0] else TOO_SLOW


def choose_stopping(options: Namespace, *, alone: bool, server: bool) -> Stopping:
    if options.runs or (alone and not options.time_limit):
        return Stopping(options.runs or FIRST_LOOK)
    if options.time_limit:
        return Stopping(None, options.time_limit)
    return Stopping(None, SERVER_TIME_LIMIT if server else TIME_LIMIT, FIRST_LOOK)


def give_results(results: Results, json: Path | None, plot: Path | None) -> None:
    """An output that cannot be written does not cost the table."""
    has_report = results.names and not results.is_spoilt
    try:
        if json:
            write_json(json, as_json(results))
    finally:
        if has_report:
            print_report(results)
    if has_report and plot:
        from .plot import draw  # Only this needs matplotlib.

        with writing(plot):
            draw(results, plot)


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


def measure_all(results: Results, trial: Trial) -> None:
    """Add the runs. A failure is reported at once, and raised unless its contender is optional."""
    contenders = {each.name: each for each in results.contenders}
    stopping, started = results.stopping, time.monotonic()
    warmups = 0 if trial.traffic and trial.traffic.warm_up else 1

    def measure(name: str) -> Figures | None:
        if name in results.failures:
            return None
        try:
            return trial.measure(contenders[name])
        except RunError as error:
            failure = error
        except OSError as error:
            failure = RunError(scratch.shortage() or str(error))
        results.failures[name] = str(failure)
        report_failure(name, failure, is_server=bool(trial.traffic))
        if not contenders[name].optional:
            raise failure
        say(f"going on without {name}")
        return None

    def is_enough(rounds: int) -> bool:
        elapsed = time.monotonic() - started
        next_ends_at = elapsed + elapsed / (warmups + rounds)
        return stopping.is_due(rounds, next_ends_at, partial(verdicts.is_clear, results))

    title = "" if stopping.runs else f"Until it is clear, or for about {stopping.seconds:g} s:"
    for name, figures in interleave(
        list(contenders), measure, runs=stopping.runs, until=is_enough, warmups=warmups, title=title
    ):
        if figures:
            results.runs.append((name, figures))


def report_failure(name: str, error: RunError, *, is_server: bool) -> None:
    say(f"the run on {name} failed: {error}")
    if isinstance(error, RunTimeout):
        say("--timeout sets the limit" + "; a server needs --url or --load" * (not is_server))
    if lines := error.output.expandtabs().splitlines()[-SHOWN_OUTPUT_LINES:]:
        say("its error output ends with:")
        print(*(f"  {printable(line)}" for line in lines), sep="\n", file=sys.stderr)
