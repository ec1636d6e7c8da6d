"""Switching the C versions of asyncio's helpers on and off."""

import asyncio
import inspect
import sys
import threading
from typing import Any, NamedTuple

from .. import _core
from .._originals import NOT_ORIGINAL, Row, find_originals, surprises, warn_of_surprises
from .checks import coroutines_can_be_imitated, inline_values_are_known
from .families import FAMILIES


class Patch(NamedTuple):
    name: str
    owner: Any
    attribute: str
    shortcut: object
    original: object
    inherited: bool

    def can_be_applied(self) -> bool:
        found = inspect.getattr_static(self.owner, self.attribute, None)
        return found is self.original or found is self.shortcut

    def apply(self) -> None:
        setattr(self.owner, self.attribute, self.shortcut)

    def undo(self) -> None:
        if vars(self.owner).get(self.attribute) is not self.shortcut:
            return  # never applied, or since wrapped by another tool
        if self.inherited:
            delattr(self.owner, self.attribute)
        else:
            setattr(self.owner, self.attribute, self.original)


lock = threading.Lock()
patches_of: dict[str, list[Patch]] = {}  # the families that the extension watches


def patches_for(row: Row) -> list[Patch]:
    """Empty if the function has no C version. A module's function is in the package too."""
    owners: list[object]
    if isinstance(row.owner, dict):
        name, owners = row.name, [sys.modules[row.owner["__name__"]], asyncio]
    else:
        name, owners = f"{row.owner.__name__}.{row.name}", [row.owner]
    shortcut = _core.make_shortcut(name, row.owner, row.original)
    return [
        Patch(f"asyncio.{name}", each, row.name, shortcut, row.original, row.name not in vars(each))
        for each in owners
        if shortcut is not None
    ]


def prepare(path: str, with_coroutines: bool) -> None:
    """Make a family's shortcuts, unless one of its functions is patched or unknown."""
    rows = find_originals(FAMILIES[path], copies_all=True)
    if any(row.original is NOT_ORIGINAL for row in rows):
        return
    patches, watched = [], []
    for row in rows:
        is_possible = with_coroutines or not inspect.iscoroutinefunction(row.original)
        made = patches_for(row) if is_possible else []
        patches += made
        watched.append(row._replace(stand_in=made[0].shortcut) if made else row)
    _core.watch_originals(path, tuple(watched))
    patches_of[path] = patches


def prepare_families() -> None:
    with_coroutines = coroutines_can_be_imitated()
    if not with_coroutines:
        surprises.append("coroutine objects")
    if not inline_values_are_known():
        surprises.append("instances' attributes")
    for path in FAMILIES:
        if path not in patches_of:
            prepare(path, with_coroutines)


def switch(enabled: bool) -> list[str]:
    replaced = []
    with lock:
        if enabled:
            prepare_families()
        for path, patches in patches_of.items():
            wrapped = {patch.name for patch in patches if not patch.can_be_applied()}
            for patch in patches:
                if enabled and not _core.patched(path) and patch.name not in wrapped:
                    patch.apply()
                    replaced.append(patch.name)
                else:
                    patch.undo()
    if enabled:
        warn_of_surprises()
    return list(dict.fromkeys(replaced))
