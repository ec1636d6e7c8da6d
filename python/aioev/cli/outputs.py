"""The files that a command writes."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from .errors import UsageError
from .program import Program


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {str(path)!r}: {error.strerror}") from None


def require_writable(
    program: Program | None, *paths: Path | None, reads: Path | None = None
) -> None:
    """Find out now, not after the work. An existing file keeps its contents."""
    inputs = {program.script if program else None: "the program", reads: "an input"}
    taken = {os.path.realpath(path): role for path, role in inputs.items() if path}
    for path in filter(None, paths):
        real = os.path.realpath(path)
        if real in taken:
            raise UsageError(f"cannot write {str(path)!r}: it is also {taken[real]}")
        taken[real] = "the other output"
        with writing(path):
            existed = path.exists()
            path.open("ab").close()
            if not existed:
                os.unlink(real)


def write_json(path: Path, document: Mapping[str, object], *, indent: int | None = 2) -> None:
    with writing(path):
        path.write_text(json.dumps(document, indent=indent, allow_nan=False) + "\n")
