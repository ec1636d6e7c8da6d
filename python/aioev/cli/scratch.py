"""The temporary folder, whose being full would otherwise look like a fault of the program's."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import UsageError

PROBE_BYTES = 1 << 16


def shortage() -> str | None:
    """Why nothing more can be written to the temporary folder, or None if there is room."""
    try:
        with tempfile.TemporaryFile() as probe:
            probe.write(bytes(PROBE_BYTES))
    except OSError as error:
        name = f" {tempfile.tempdir}" if tempfile.tempdir else ""
        return (
            f"the temporary folder{name} is full or cannot be written ({error.strerror}):"
            " make room, or set TMPDIR to another"
        )
    return None


def require_room() -> None:
    if cause := shortage():
        raise UsageError(cause)


@contextmanager
def folder() -> Iterator[Path]:
    """A folder of our own, which is removed on leaving."""
    require_room()
    with tempfile.TemporaryDirectory(prefix="aioev-", ignore_cleanup_errors=True) as name:
        try:
            yield Path(name)
        except OSError:
            require_room()
            raise
