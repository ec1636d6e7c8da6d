"""The examples in the README and the API reference run as they stand."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "benchmarks/README.md"]

# The other pages' examples need servers or test runners, and have tests of their own.
EXAMPLES = [
    pytest.param(source, id=f"{page}-{number}")
    for page in ("README.md", "docs/api.md", "docs/accelerate.md")
    for number, source in enumerate(
        re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL), 1
    )
]


@pytest.mark.parametrize("source", EXAMPLES)
def test_example_runs(source):
    done = subprocess.run(
        [sys.executable, "-c", source], capture_output=True, text=True, timeout=30
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
