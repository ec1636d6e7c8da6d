"""The manual's examples run as they stand, its links lead somewhere, and its commands work."""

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


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_headings(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text())
    assert [
        link for link in links if link[1] not in anchors_of(page.parent / (link[0] or page))
    ] == []


def test_nothing_says_to_install_aioev_by_name():
    """It is on no index, so the name could fetch a stranger's package."""
    by_name = re.compile(r"(?:pip install|uv add) ['\"]?aioev(?:\[\w+\])?(?![\w\[/-]| @)")
    files = [*PAGES, *ROOT.glob("python/**/*.py"), *ROOT.glob("examples/*.py")]
    assert [file for file in files if by_name.search(file.read_text())] == []


def test_table_of_settings_has_every_variable():
    files = [ROOT / "setup.py", *ROOT.glob("python/**/*.py"), *ROOT.glob("src/**/*.c")]
    sources = "".join(
        file.read_text() for file in files if "cli" not in file.relative_to(ROOT).parts
    )
    table = (ROOT / "docs/install.md").read_text().partition("## Settings")[2]
    assert set(re.findall(r"`(AIOEV_\w+)", table)) == set(re.findall(r'"(AIOEV_\w+)"', sources))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
