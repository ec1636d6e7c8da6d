"""Check an installed wheel: it runs, on the libev that it carries, and has that licence."""

import asyncio
import importlib.metadata
from pathlib import Path

import aioev

assert aioev.run(asyncio.sleep(0.01, "ran")) == "ran"

mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
folders = {Path(path).parent.name for path in mapped if Path(path).name.startswith("libev")}
assert folders == {"aioev.libs"}, f"libev was loaded from {folders}"

assert "LICENSE.libev" in {file.name for file in importlib.metadata.files("aioev") or []}
