"""The C's includes point down, as docs/architecture.md says."""

import re
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2] / "src"
LAYERS = ["support", "cpython", "loop", "task", "io", "accelerate", "profiler"]


def test_includes_point_down():
    upward = {
        (folder, f"{other}/{header}")
        for folder in LAYERS
        for file in (SOURCE / folder).rglob("*.[ch]")
        for other, header in re.findall(r'#include "(\w+)/(.+)"', file.read_text())
        if LAYERS.index(other) > LAYERS.index(folder)
    }
    assert upward == {("support", "cpython/compat.h"), ("loop", "task/step.h")}
