"""The soak itself takes minutes. This keeps it working, and able to fail."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.aioev_only


def test_short_soak_checks_bytes_in_every_job():
    from soak.work import JOBS

    result = subprocess.run(
        [sys.executable, os.path.dirname(__file__), "0.1", "--connections", "20"],
        capture_output=True,
        text=True,
    )
    # So short a run never warms up, so its memory may still be growing.
    assert result.returncode == 0 or result.stderr.startswith("FAILED: "), result.stderr
    assert "descriptors grew" not in result.stderr
    assert [job for job in JOBS if f"{job.__name__}: " not in result.stdout] == []


@pytest.mark.parametrize("figure", ["resident_mebibytes", "blocks", "descriptors"])
def test_steady_growth_fails_it(figure):
    from soak.__main__ import Sample, growth

    flat = Sample(*[1] * len(Sample._fields))
    assert list(growth([flat] * 20)) == []
    (problem,) = growth([flat._replace(**{figure: 500 * round}) for round in range(20)])
    assert problem.startswith(figure)
