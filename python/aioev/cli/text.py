"""Showing the user's own text safely."""

import sys

from .._text import printable as printable


def say(message: str) -> None:
    """Write one line of the command's own to stderr."""
    print(f"aioev: {printable(message)}", file=sys.stderr)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"
