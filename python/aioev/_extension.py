"""Loads the C extension, or says why this installation does without it."""

import importlib.util
import platform
import sys

MISSING_LIBEV = """\
aioev needs the shared library of libev, and the system cannot find it. Install it:
  Debian, Ubuntu:   apt-get install libev4
  Fedora, RHEL:     dnf install libev
  Alpine:           apk add libev
  Arch, conda:      the package libev
Or build a wheel that carries it: see docs/install.md in aioev's source."""


def _load() -> str | None:
    if importlib.util.find_spec(f"{__package__}._core") is None:
        python = f"{platform.python_implementation()} {platform.python_version()}"
        return f"this installation has no extension for {python} on {sys.platform}"
    # The extension imports these from C, where PyInstaller and its like cannot see it.
    from . import _originals, _probe, _transport  # noqa: F401

    try:
        from . import _core  # noqa: F401
    except _originals.UnexpectedPython as error:
        return str(error)
    except ImportError as error:
        if "libev.so" in str(error):
            raise ImportError(MISSING_LIBEV, name=error.name, path=error.path) from error
        raise
    return None


why_not_native = _load()
