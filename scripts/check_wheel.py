"""Check an installed wheel: it runs, on the libev 4.33 that it carries, and has that licence."""

import asyncio
import ctypes
import importlib.metadata
from pathlib import Path

import aioev

assert aioev.is_native
assert aioev.run(asyncio.sleep(0.01, "ran")) == "ran"

mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
[library] = [Path(path) for path in mapped if Path(path).name.startswith("libev")]
assert library.parent.name == "aioev.libs", f"libev was loaded from {library}"

libev = ctypes.CDLL(str(library))
assert (libev.ev_version_major(), libev.ev_version_minor()) == (4, 33)

assert "LICENSE.libev" in {file.name for file in importlib.metadata.files("aioev") or []}
