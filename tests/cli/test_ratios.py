import random

import pytest

from aioev.cli.compare.ratios import ratio
from aioev.cli.compare.rounds import interleave


def test_the_interval_is_welchs():
    # The logarithms to base 2 have means 3 and 1 and variances 1, so t has 4 degrees of freedom.
    margin = 2 ** (4.604 * (2 / 3) ** 0.5)
    result = ratio([4, 8, 16], [1, 2, 4])
    assert (result.low, result.value, result.high) == pytest.approx(
        (4 / margin, 4, 4 * margin), 1e-3
    )


def test_noise_is_rarely_a_difference_and_a_real_one_is_found():
    generator = random.Random(1)

    def runs(mean):
        return [mean * (1 + generator.expovariate(20)) for _ in range(10)]

    assert sum(not ratio(runs(1), runs(1)).within_noise for _ in range(200)) <= 3
    assert not any(ratio(runs(1.3), runs(1)).within_noise for _ in range(20))


def test_single_runs_and_constant_figures():
    assert ratio([9], [1]).within_noise and str(ratio([9], [1])) == "9.00x (no interval)"
    assert ratio([1001, 1001], [1000, 1000]).within_noise
    assert not ratio([2, 2], [1, 1]).within_noise
    assert not ratio([2, 2, 2], [1, 1.01, 1.02]).within_noise


def test_rounds_rotate_and_drop_the_warm_up():
    calls = []
    kept = list(interleave("abc", lambda name: calls.append(name) or len(calls), runs=2))
    assert "".join(calls) == "cab" + "abc" + "bca"
    assert kept == list(zip("abcbca", range(4, 10), strict=True))
