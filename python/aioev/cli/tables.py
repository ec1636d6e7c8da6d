"""Tables and figures for people: styled on a terminal, plain text when piped."""

import sys
from collections.abc import Container, Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .text import printable

UNLIMITED_WIDTH = 10_000


def make_console(*, stderr: bool = False) -> Console:
    """A console that reads no markup in what it prints, and wraps no line when piped."""
    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    width = UNLIMITED_WIDTH if piped else None
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def print_table(
    console: Console,
    headers: Sequence[str],
    rows: Iterable[Sequence[str | Text]],
    *,
    text_columns: Container[int] = (0,),
) -> None:
    """Print a table. Columns hold figures, aligned right, unless they are in `text_columns`."""
    table = Table(box=box.SIMPLE_HEAD if console.is_terminal else box.MARKDOWN)
    table.show_edge = table.pad_edge = False
    for index, header in enumerate(headers):
        table.add_column(
            Text(header), justify="left" if index in text_columns else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(as_shown(console, cell) if isinstance(cell, str) else cell for cell in row))
    console.print(table)


def as_shown(console: Console, text: str) -> Text:
    """Spell out what the terminal cannot encode before it is measured, so that columns align."""
    encoded = printable(text).encode(console.encoding, "backslashreplace")
    return Text(encoded.decode(console.encoding))


def format_seconds(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size:
            return f"{format_number(seconds / size)} {unit}"
    return f"{seconds * 1e9:.0f} ns" if seconds else "0"


def format_bytes(count: float) -> str:
    return f"{format_number(count / 2**20)} MiB"


def format_number(number: float) -> str:
    """At least three significant digits, and no exponent."""
    decimals = 0 if number >= 100 else 1 if number >= 10 else 2
    return f"{number:,.{decimals}f}"
