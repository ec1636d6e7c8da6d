"""Showing the user's own text safely."""

import sys


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey, and undecodable bytes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(message: str) -> None:
    """Write one line of the command's own to stderr."""
    print(f"aioev: {printable(message)}", file=sys.stderr)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"
