"""Run another project's suite on several loops, and judge aioev's results by stock asyncio's.

A suite has a `name`, and a method `run(loop, tests=None)` that returns a result for each test id:
{"outcome": "passed", "failed" or "skipped", "group": ..., "detail": ...}, with "crashed": True
added if the test ended its process.
"""

import argparse
import json
import os
import platform
import sys
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

HARNESS = Path(__file__).resolve().parent
ROOT = HARNESS.parents[1]
BUILD = ROOT / "build" / "compat"
LOOPBACK = HARNESS / "loopback.sh"
BASELINES = ("asyncio", "uvloop")
# The group of the tests that made a loop of the kind under test.
ON_THE_LOOP = "on the loop"


def argument_parser(description, default_loops):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--loops",
        nargs="+",
        choices=(*BASELINES, "aioev"),
        default=default_loops,
        help="the loops to count; whole runs on asyncio and uvloop are cached in build/compat",
    )
    parser.add_argument("--accelerate", action="store_true", help="call aioev.accelerate() first")
    parser.add_argument(
        "--failed", action="store_true", help="rerun only what failed on aioev last time"
    )
    parser.add_argument("--jobs", type=int, default=4, help="processes; most tests mainly sleep")
    parser.add_argument("--timeout", type=int, default=120, help="seconds for each test")
    return parser


def worker_environment(*folders, **variables):
    path = os.pathsep.join(str(folder) for folder in (ROOT / "python", HARNESS, *folders))
    return {**os.environ, "PYTHONPATH": path, **variables}


def listed(kind, path):
    """The id patterns of the "expected" or the "racing" entries that apply to this Python."""
    series = "{}.{}".format(*sys.version_info)
    names = {series, platform.python_version()}
    return [
        pattern
        for entry in tomllib.loads(path.read_text()).get(kind, [])
        if names & set(entry.get("only", names)) and not names & set(entry.get("except", ()))
        for pattern in entry["tests"]
    ]


def matches(test, patterns):
    return any(fnmatchcase(test, pattern) for pattern in patterns)


def having(outcome, results):
    return {test for test, result in results.items() if result["outcome"] == outcome}


def crashed(results):
    return {test for test, result in results.items() if result.get("crashed")}


def deserves_second_try(loop, test, result, racing):
    """Another try on a baseline only raises the bar. aioev gets one where stock asyncio races."""
    # The cause of a crash may be in an earlier test, which another try would leave out.
    return not result.get("crashed") and (loop in BASELINES or matches(test, racing))


def results_on(loop, suite, failed_only, racing):
    saved = BUILD / f"{suite.name}-py{platform.python_version()}-{loop}.json"
    if loop in BASELINES and saved.exists():
        return json.loads(saved.read_text())
    print(f"Running {suite.name} on {loop}", flush=True)
    if failed_only and saved.exists():
        results = json.loads(saved.read_text())
        results |= rerun(suite, loop, having("failed", results))
    else:
        results = suite.run(loop)

    failed = having("failed", results)
    second_try = rerun(
        suite, loop, {t for t in failed if deserves_second_try(loop, t, results[t], racing)}
    )
    for test in sorted(having("passed", second_try)):
        print(f"Passed only on the second try: {test}")
    results |= second_try

    if not any(results[test]["group"] == ON_THE_LOOP for test in having("passed", results)):
        sys.exit(f"No test of {suite.name} passed on a loop of {loop}")
    BUILD.mkdir(parents=True, exist_ok=True)
    saved.write_text(json.dumps(results, indent=1))
    return results


def rerun(suite, loop, tests):
    return suite.run(loop, sorted(tests)) if tests else {}


def find_faults(suite, results, stock, patterns):
    """Describe each way in which `results` falls short of stock asyncio's."""
    passed = having("passed", results)
    expected = {test for test in results if matches(test, patterns)}
    if not stock:
        stock = rerun(suite, "asyncio", results.keys() - passed - expected)
        # Or a chance failure on stock asyncio would excuse aioev's.
        stock |= rerun(suite, "asyncio", having("failed", stock))
    for test in sorted(crashed(results) - crashed(stock) - having("passed", stock) - expected):
        yield f"{test}: ends its process, unlike on stock asyncio\n{results[test]['detail']}"
    not_run = {"outcome": "not run", "detail": ""}
    for test in sorted(having("passed", stock) - passed - expected):
        result = results.get(test, not_run)
        yield f"{test}: {result['outcome']}, but passes on stock asyncio\n{result['detail']}"
    for test in sorted(expected & passed):
        yield f"{test}: passes, but is listed as an expected failure"


def print_counts(suite, results_by_loop):
    print(f"\n{suite.name}, Python {platform.python_version()}: passed / failed / skipped")
    # A test that fails early may never make its loop, so the first loop's groups serve for all.
    reference = next(iter(results_by_loop.values()))
    for group in sorted({result["group"] for result in reference.values()}):
        tests = {test for test, result in reference.items() if result["group"] == group}
        for loop, results in results_by_loop.items():
            counts = (len(having(o, results) & tests) for o in ("passed", "failed", "skipped"))
            made = sum(results[test]["group"] == ON_THE_LOOP for test in tests & results.keys())
            print(f"  {group:28}{loop:12}{' / '.join(map(str, counts)):20}{made} made this loop")


def compare(suite, options, expected_file):
    """Print the counts and the faults; return whether aioev did as well as stock asyncio."""
    ours = "accelerated" if options.accelerate else "aioev"
    loops = [ours if loop == "aioev" else loop for loop in options.loops]
    patterns, racing = listed("expected", expected_file), listed("racing", expected_file)
    results = {loop: results_on(loop, suite, options.failed, racing) for loop in loops}
    faults = []
    if ours in results:
        faults += find_faults(suite, results[ours], results.get("asyncio"), patterns)
    for fault in faults:
        print(f"\nFAULT {fault}")
    print_counts(suite, results)
    print(f"{len(faults)} faults", flush=True)
    return not faults
