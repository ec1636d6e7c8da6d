"""Interleaved rounds, so that a machine that speeds up or slows down affects all alike."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

Result = TypeVar("Result")


def schedule(names: Sequence[str], rounds: range) -> list[tuple[int, str]]:
    """Give every name one turn per round. The order rotates, so that none is always first."""
    return [
        (number, names[(number + place) % len(names)])
        for number in rounds
        for place in range(len(names))
    ]


def interleave(
    names: Sequence[str],
    measure: Callable[[str], Result],
    *,
    runs: int,
    warmups: int = 1,
    title: str = "",
) -> Iterator[tuple[str, Result]]:
    """Yield `(name, measure(name))` as each run ends, dropping the warm-up rounds.

    A progress bar shows on stderr if that is a terminal.
    """
    turns = schedule(names, range(-warmups, runs))
    console = Console(stderr=True)
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        auto_refresh=False,  # Drawing during a run would compete with it for the CPU.
        speed_estimate_period=float("inf"),
        transient=True,
        disable=not console.is_terminal,
    ) as progress:
        bar = progress.add_task(title, total=len(turns))
        width = max(map(len, names), default=0)
        for number, name in turns:
            stage = "warm-up" if number < 0 else f"round {number + 1}"
            description = f"{title} {stage:8} {name:{width}}".lstrip()
            progress.update(bar, description=description, refresh=True)
            result = measure(name)
            progress.advance(bar)
            if number >= 0:
                yield name, result
