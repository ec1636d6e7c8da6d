"""How harness/comparison.py judges aioev's results in other projects' suites."""

import argparse

import pytest
from harness import comparison


class ScriptedSuite:
    """One steady test, and one whose outcomes on each loop are given in order."""

    name = "scripted"

    def __init__(self, **outcomes):
        self.outcomes = {loop: words.split() for loop, words in outcomes.items()}

    def run(self, loop, tests=None):
        def result(outcome):
            return {
                "outcome": "failed" if outcome == "crashed" else outcome,
                "crashed": outcome == "crashed",
                "group": comparison.ON_THE_LOOP,
                "detail": "",
            }

        return {"steady": result("passed"), "moody": result(self.outcomes[loop].pop(0))}


@pytest.mark.parametrize(
    ("aioev", "stock", "listed_as", "is_accepted"),
    [
        ("passed", "", None, True),
        ("failed passed", "passed", None, False),
        ("failed", "failed passed", None, False),
        ("failed", "failed failed", None, True),
        ("skipped", "passed", None, False),
        ("crashed", "failed failed", None, False),
        ("failed passed", "", "racing", True),
        ("failed failed", "passed", "racing", False),
        ("crashed passed", "passed", "racing", False),
        ("failed", "", "expected", True),
        ("passed", "", "expected", False),
    ],
)
def test_verdict(tmp_path, aioev, stock, listed_as, is_accepted):
    comparison.BUILD = tmp_path
    lists = tmp_path / "expected.toml"
    lists.write_text(f'[[{listed_as}]]\ntests = ["mood*"]' if listed_as else "")
    options = argparse.Namespace(loops=["aioev"], accelerate=False, failed=False)
    suite = ScriptedSuite(aioev=aioev, asyncio=stock)
    assert comparison.compare(suite, options, lists) is is_accepted
