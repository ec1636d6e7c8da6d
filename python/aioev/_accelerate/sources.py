"""Finding asyncio's functions, and telling which version of them this Python has."""

import ast
import asyncio
import functools
import hashlib
import inspect
import linecache
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from .families import Family


class Site(NamedTuple):
    """A name in one of asyncio's modules or classes, and what it was bound to."""

    path: str
    owner: Any
    name: str
    value: Any


def find(paths: Iterable[str]) -> list[Site]:
    """Leave out the names that this Python lacks."""
    sites = []
    for path in paths:
        *parents, name = path.split(".")
        owner = functools.reduce(getattr, parents, asyncio)
        if hasattr(owner, name):
            sites.append(Site(path, owner, name, inspect.getattr_static(owner, name)))
    return sites


def nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested_code(constant)


@functools.cache
def shipped_code(module: str) -> list[CodeType]:
    loader: Any = sys.modules[module].__loader__
    return list(nested_code(loader.get_code(module)))


def source_of(site: Site) -> str | None:
    """The function without its layout, comments and docstring; None unless it is asyncio's own."""
    function = site.value
    if type(function) is not FunctionType:
        return None
    module, code = function.__globals__.get("__name__", ""), function.__code__
    if not module.startswith("asyncio.") or code not in shipped_code(module):
        return None
    lines = linecache.getlines(code.co_filename, function.__globals__)[code.co_firstlineno - 1 :]
    if not lines:
        return None
    definition: Any = ast.parse("".join(inspect.getblock(lines)).lstrip()).body[0]
    if ast.get_docstring(definition) is not None:
        del definition.body[0]
    return ast.unparse(definition)


def fingerprint(family: Family) -> str | None:
    """None if one of its functions is wrapped or has no source."""
    digest = hashlib.sha256()
    for site in find(family.replaced + family.bypassed + family.studied):
        source = source_of(site)
        if source is None:
            return None
        digest.update(source.encode())
    return digest.hexdigest()[:12]
