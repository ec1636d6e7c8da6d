"""The intervals, and their error rate when the rounds go on until the answer is clear."""

import itertools
import math
import random

import pytest

from aioev.cli.compare.ratios import RISK, SAME_WITHIN, critical_t, ratio
from aioev.cli.compare.rounds import interleave
from aioev.cli.compare.stopping import Stopping, risk_of_look


@pytest.mark.parametrize(
    ("freedom", "risk", "published"),
    [
        (1, 0.01, 63.657),
        (2, 0.005, 14.089),
        (4, 0.001, 8.610),
        (30, 0.01, 2.750),
        (1000, 0.001, 3.3),
    ],
)
def test_students_t(freedom, risk, published):
    assert critical_t(freedom, risk) == pytest.approx(published, rel=3e-3)


def test_the_interval_is_the_paired_one():
    # The logarithms to base 2 differ by 1, 2 and 3, however slow each round was.
    margin = 2 ** (9.925 / 3**0.5)
    result = ratio([2, 400, 8000, 5], [1, 100, 1000])
    assert (result.low, result.value, result.high) == pytest.approx(
        (4 / margin, 4, 4 * margin), 5e-3
    )


def test_single_runs_and_constant_figures():
    assert not ratio([9], [1]).is_clear and str(ratio([9], [1])) == "9.00x (no interval)"
    assert ratio([1001, 1001], [1000, 1000]).is_same
    assert not ratio([2, 2], [1, 1]).within_noise
    assert str(ratio([1e9, 1], [1, 1e9])) == "1.00x (0.00 to over 999)"


def test_the_looks_and_the_last_report_share_the_risk():
    risks = {rounds: risk for rounds in range(100_000) if (risk := risk_of_look(rounds))}
    assert list(risks)[:5] == [5, 8, 13, 20, 29]
    assert 0.99 * RISK < sum(risks.values()) + Stopping(None).risk <= RISK


def simulate(generator, truth, noise, most_rounds=40):
    """A round takes a second. Delays are one-sided, and the machine's speed drifts as well."""
    stopping, ours, theirs = Stopping(None, most_rounds), [], []
    for rounds in itertools.count(1):
        speed = math.exp(generator.gauss(0, 0.3))
        ours.append(truth * speed * math.exp(generator.expovariate(1 / noise)))
        theirs.append(speed * math.exp(generator.expovariate(1 / noise)))
        if stopping.is_due(rounds, rounds + 1, lambda risk: ratio(ours, theirs, risk).is_clear):
            return ratio(ours, theirs, stopping.risk), rounds


@pytest.mark.parametrize(("truth", "noise"), [(1, 0.3), (SAME_WITHIN, 0.05)])
def test_repeated_looks_keep_the_stated_confidence(truth, noise):
    generator = random.Random(1)
    results = [simulate(generator, truth, noise)[0] for _ in range(1000)]
    assert sum(not each.low <= truth <= each.high for each in results) <= 1000 * RISK


@pytest.mark.parametrize(
    ("truth", "noise", "is_clear", "is_same", "most_rounds"),
    [(1.3, 0.02, True, False, 8), (1, 0.01, True, True, 13), (1, 0.5, False, False, 40)],
    ids=["different", "the same", "cannot tell"],
)
def test_what_is_found_and_how_soon(truth, noise, is_clear, is_same, most_rounds):
    generator = random.Random(1)
    for _ in range(20):
        result, rounds = simulate(generator, truth, noise)
        assert (result.is_clear, result.is_same) == (is_clear, is_same) and rounds <= most_rounds


def test_the_time_limit_yields_to_the_fewest_rounds():
    stopping = Stopping(None, seconds=60, fewest_rounds=5)
    assert [stopping.is_due(n, 100 * n, lambda risk: False) for n in (4, 5)] == [False, True]
    assert stopping.reason == "time"


def test_rounds_rotate_and_drop_the_warm_up():
    calls = []
    kept = list(interleave("abc", lambda name: calls.append(name) or len(calls), runs=2))
    assert "".join(calls) == "cab" + "abc" + "bca"
    assert kept == list(zip("abcbca", range(4, 10), strict=True))
