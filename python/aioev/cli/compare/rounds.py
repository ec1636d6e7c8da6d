"""Interleaved rounds, so that a machine that speeds up or slows down affects all alike."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

Result = TypeVar("Result")


def interleave(
    names: Sequence[str],
    measure: Callable[[str], Result],
    *,
    runs: int | None,
    until: Callable[[int], bool] = lambda rounds: False,
    warmups: int = 1,
    title: str = "",
) -> Iterator[tuple[str, Result]]:
    """Yield `(name, measure(name))` as each run ends, dropping the warm-up rounds.

    Every name has one turn in a round. The order rotates, so that none is always first. It ends
    after `runs` rounds, or when `until`, given their number so far, says so. A progress bar shows
    on stderr if that is a terminal.
    """
    console = Console(stderr=True)
    console.quiet = not console.is_terminal  # Older versions of rich end a disabled bar's line.
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=console,
        auto_refresh=False,  # Drawing during a run would compete with it for the CPU.
        transient=True,
        disable=not console.is_terminal,
    ) as progress:
        bar = progress.add_task(title, total=runs and (warmups + runs) * len(names))
        width = max(map(len, names), default=0)
        for number in itertools.count(-warmups):
            stage = "warm-up" if number < 0 else f"round {number + 1}"
            for place in range(len(names)):
                name = names[(number + place) % len(names)]
                description = f"{title} {stage:8} {name:{width}}".lstrip()
                progress.update(bar, description=description, refresh=True)
                result = measure(name)
                progress.advance(bar)
                if number >= 0:
                    yield name, result
            if number >= 0 and (until(number + 1) or number + 1 == runs):
                return
