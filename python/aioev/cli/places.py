"""Places in the user's code, for people."""

from collections.abc import Iterable
from pathlib import PurePath

from .._monitor.stalls import Place


def location(place: Place, folders: Iterable[str]) -> str:
    """File and line, relative to the innermost of the folders, which the reader knows."""
    if place.file is None:
        return ""
    path = PurePath(place.file)
    parents = [PurePath(folder) for folder in folders if path.is_relative_to(folder)]
    known = max(parents, key=lambda folder: len(folder.parts), default=None)
    return f"{path.relative_to(known) if known and known.name else path}:{place.line}"
