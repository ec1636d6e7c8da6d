"""Builds the C load client and the C floor."""

import subprocess
from pathlib import Path

SOURCES = Path(__file__).parent
BUILD = SOURCES.parent.parent / "build" / "benchmarks"
LIBRARIES = {"echo_load": ["-lssl", "-lcrypto"], "echo_floor": ["-lev"]}


def executable(name: str) -> str:
    """Returns the program's path, compiling it first if its source is newer."""
    source, program = SOURCES / f"{name}.c", BUILD / name
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        BUILD.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cc", "-O2", "-Wall", source, "-o", program, *LIBRARIES[name]], check=True)
    return str(program)
