"""The packages that the commands need, and how to tell a user to install them."""

import importlib.metadata
import importlib.util
import re
import shlex
import sys

from .errors import UsageError

# The extras in pyproject.toml have the same.
LOWEST_VERSIONS = {"matplotlib": "3.7.3", "psutil": "6.0", "rich": "12.6"}


def how_to_install(*requirements: str) -> str:
    """Both commands name this Python, as the `pip` on PATH may belong to another."""
    python, wanted = shlex.quote(sys.executable), shlex.join(requirements)
    return f"run `{python} -m pip install {wanted}` or `uv pip install --python {python} {wanted}`"


def require_packages(user: str, *names: str) -> None:
    if lacking := [name for name in names if not is_usable(name)]:
        wanted = " and ".join(f"{name} {LOWEST_VERSIONS[name]} or later" for name in lacking)
        remedy = how_to_install(*(f"{name}>={LOWEST_VERSIONS[name]}" for name in lacking))
        raise UsageError(f"{user} needs {wanted}: {remedy}")


def is_usable(name: str) -> bool:
    if not importlib.util.find_spec(name):
        return False
    version = installed_version(name)
    return version is None or numbers(version) >= numbers(LOWEST_VERSIONS[name])


def installed_version(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
