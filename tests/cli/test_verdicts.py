"""What `compare` concludes from given figures."""

from collections import namedtuple

import pytest

from aioev.cli.compare import machine, report, verdicts
from aioev.cli.compare.contenders import Contender
from aioev.cli.compare.results import Results
from aioev.cli.compare.stopping import Stopping


def results(noise=0.002, limit=None, **figures):
    """Six rounds of a, b and c. Each figure gives their means."""
    names = "abc"[: len(next(iter(figures.values())))]
    runs = [
        (name, {key: means[i] * (1 + noise * ((turn + i) % 3)) for key, means in figures.items()})
        for turn in range(6)
        for i, name in enumerate(names)
    ]
    contenders = [Contender(name, [], None, name) for name in names]
    return Results(contenders, Stopping(6), slower_percent=limit, runs=runs)


@pytest.mark.parametrize(
    ("given", "conclusion", "is_clear"),
    [
        (results(wall_seconds=(2, 1, 3)), "b wins, at 0.50x", True),
        (results(wall_seconds=(2, 1, 1)), "b and c are the same, to within 5%", True),
        (results(0.1, wall_seconds=(9, 1, 1)), "cannot tell b and c apart", False),
        (results(wall_seconds=(2, 0, 3)), "too small to compare", True),
        (results(wall_seconds=(2, 1, 3), errors=(0, 1, 0)), "nothing is ranked", True),
    ],
)
def test_a_winner_must_stand_out_from_every_other(given, conclusion, is_clear):
    (line,) = verdicts.conclusions(given)
    assert conclusion in line and verdicts.is_clear(given, 0.01) == is_clear


@pytest.mark.parametrize(
    ("given", "word", "sentence"),
    [
        (results(wall_seconds=(1, 1), cpu_seconds=(2, 1)), "yes", "Yes: 0.50x the CPU time."),
        (
            results(requests_per_second=(1, 2), peak_memory_bytes=(1, 3)),
            "yes",
            "Yes: 2.00x the requests/s, but 3.00x the peak memory.",
        ),
        (results(wall_seconds=(2, 1), cpu_seconds=(1, 2)), "trade-off", "but 2.00x the CPU time"),
        (results(requests_per_second=(2, 1)), "no", "No: 0.50x the requests/s."),
        (results(wall_seconds=(1, 1)), "same", "No need: it is the same, to within 5%."),
        (results(0.1, wall_seconds=(1, 1)), "cannot tell", "Cannot tell: the noise"),
        (results(wall_seconds=(2, 1), errors=(0, 1)), "cannot tell", "some requests failed"),
    ],
)
def test_should_i_switch(given, word, sentence):
    assert report.as_json(given)["switch"] == {"b": word}
    assert sentence in verdicts.answer(given, "b")[1]


@pytest.mark.parametrize(
    ("given", "passed", "in_doubt"),
    [
        (results(limit=10, cpu_seconds=(1, 1.08), peak_memory_bytes=(1, 2)), True, False),
        (results(limit=10, cpu_seconds=(1, 0.5, 1.12)), False, False),
        (results(limit=10, requests_per_second=(1, 2)), True, False),
        (results(limit=10, requests_per_second=(2, 1)), False, False),
        (results(0.2, limit=10, cpu_seconds=(1, 1)), True, True),
        (results(0.2, limit=10, cpu_seconds=(1, 1.2)), False, True),
        (results(limit=10, cpu_seconds=(1, 1), errors=(0, 1)), False, False),
        (results(limit=10, cpu_seconds=(0, 1)), False, False),
    ],
)
def test_the_limit_for_a_ci_job(given, passed, in_doubt):
    outcome, sentence = verdicts.check_limit(given)
    assert (outcome, "in doubt" in sentence) == (passed, in_doubt)


def test_an_unfinished_round_is_saved_but_does_not_count():
    given = results(wall_seconds=(1, 1))
    given.runs.append(("a", {"wall_seconds": 1000}))
    saved = report.as_json(given)
    assert (len(saved["runs"]), saved["rounds"]) == (13, 6)
    assert saved["summary"]["a"]["wall_seconds"]["mean"] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("by_others", "is_busy"), [(1, False), (10, True)])
def test_a_busy_machine_is_pointed_out(monkeypatch, capsys, by_others, is_busy):
    """For ten seconds we use one of our two CPUs. A third, which is not ours, is always busy."""
    cpu, now = namedtuple("Cpu", "user nice system steal", defaults=[0] * 3), 0
    with monkeypatch.context() as patch:
        patch.setattr("time.monotonic", lambda: 10 * now)
        patch.setattr("os.sched_getaffinity", lambda pid: {0, 1})
        patch.setattr("os.times", lambda: machine.os.times_result((0, 0, 10 * now, 0, 0)))
        patch.setattr(
            "psutil.cpu_times", lambda percpu: [cpu(now * each) for each in (10, by_others, 10)]
        )
        other_work, now = machine.OtherWork(), 1
        given = results(wall_seconds=(1, 1))
        given.other_work = other_work.share()
    report.print_report(given)
    assert ("busy: other programs used 50%" in capsys.readouterr().out) == is_busy
    assert report.as_json(given)["machine"]["busy"] == is_busy
