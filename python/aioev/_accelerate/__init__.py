"""Switching the C versions of asyncio's helpers on and off."""

import asyncio
import threading
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

from .._core import make_shortcut
from .families import FAMILIES, Family
from .known import KNOWN
from .sources import Site, find, fingerprint


class Patch(NamedTuple):
    name: str
    owner: Any
    attribute: str
    shortcut: object
    original: object
    inherited: bool

    def is_in_place(self) -> bool:
        return vars(self.owner).get(self.attribute) is self.shortcut

    def apply(self) -> None:
        setattr(self.owner, self.attribute, self.shortcut)

    def undo(self) -> None:
        if self.inherited:
            delattr(self.owner, self.attribute)
        else:
            setattr(self.owner, self.attribute, self.original)


lock = threading.Lock()
applied: list[Patch] = []


def assumption(site: Site) -> tuple[object, str, object]:
    owner = vars(site.owner) if isinstance(site.owner, ModuleType) else site.owner
    return owner, site.name, site.value


def plan(family: Family) -> Iterator[Patch]:
    traits = KNOWN[family.name].get(fingerprint(family) or "")
    if traits is None:
        return
    replaced, bypassed = find(family.replaced), find(family.bypassed)
    for site in replaced:
        name = site.path.partition(".")[2]
        is_function = isinstance(site.owner, ModuleType)
        # Methods call each other, so each depends on its siblings.
        others = [each for each in replaced if each is not site and each.owner is site.owner]
        shortcut = make_shortcut(name, tuple(map(assumption, [site, *others, *bypassed])), traits)
        owners = [site.owner]
        if is_function:
            if getattr(asyncio, name) is not site.value:
                continue
            owners.append(asyncio)
        for owner in owners:
            inherited = site.name not in vars(owner)
            yield Patch(f"asyncio.{name}", owner, site.name, shortcut, site.value, inherited)


def switch(enabled: bool) -> list[str]:
    with lock:
        for patch in filter(Patch.is_in_place, applied):
            patch.undo()
        # A patch that another tool has wrapped is kept, to be undone if that tool puts it back.
        applied[:] = [
            patch
            for patch in applied
            if getattr(patch.owner, patch.attribute, None) is not patch.original
        ]
        patches = [patch for family in FAMILIES for patch in plan(family)] if enabled else []
        for patch in patches:
            patch.apply()
        applied.extend(patches)
        return list(dict.fromkeys(patch.name for patch in patches))
