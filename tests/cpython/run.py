"""Run this interpreter's test.test_asyncio with aioev's loop, Future and Task swapped in."""

import json
import subprocess
import sys
import sysconfig
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "harness"))

import comparison

HERE = Path(__file__).resolve().parent
EXPECTED = HERE / "expected.toml"


class CPythonSuite:
    name = "test_asyncio"
    rebuilds_fake_loop = False

    def __init__(self, options):
        self.options = options

    def modules(self):
        return sorted(file.stem for file in (self.options.suite / "test_asyncio").glob("test_*.py"))

    def run(self, loop, tests=None):
        """Give each module its own process, as CPython's runner does."""
        if tests is None:
            wanted = dict.fromkeys(self.modules())
        else:
            wanted = defaultdict(list)
            for test in tests:
                wanted[test.partition(".")[0]].append(test)
        with ThreadPoolExecutor(self.options.jobs) as pool:
            parts = pool.map(lambda module: self.run_module(loop, module, wanted[module]), wanted)
            return {test: result for part in parts for test, result in part.items()}

    def run_module(self, loop, module, tests):
        """Start a new worker on the remaining tests whenever one crashes or hangs."""
        results = {}
        while tests != []:
            worker, (listed, *finished) = self.run_worker(loop, module, tests)
            results |= dict(finished)
            tests = [test for test in listed if test not in results]
            if tests or worker.returncode:
                culprit = tests.pop(0) if tests else listed[-1]
                detail = f"The process ended with {worker.returncode}\n{worker.stdout[-4000:]}"
                results[culprit] = {
                    "outcome": "failed",
                    "group": comparison.ON_THE_LOOP,
                    "detail": detail,
                    "crashed": True,
                }
        return results

    def run_worker(self, loop, module, tests):
        job = {
            "loop": loop,
            "module": module,
            "rebuild_fake_loop": self.rebuilds_fake_loop,
            "tests": tests,
            "timeout": self.options.timeout,
            "expected": []
            if loop in comparison.BASELINES
            else comparison.listed("expected", EXPECTED),
        }
        environment = comparison.worker_environment(CPYTHON_SUITE=self.options.suite.resolve())
        with tempfile.TemporaryDirectory() as folder:
            report, output = Path(folder, "report"), Path(folder, "output")
            report.touch()
            # A file, not a pipe: a child that a test leaves behind would hold a pipe open.
            with output.open("w") as log:
                worker = subprocess.run(
                    [comparison.LOOPBACK, sys.executable, HERE / "worker.py", report],
                    input=json.dumps(job).encode(),
                    stdout=log,
                    stderr=log,
                    cwd=folder,
                    env=environment,
                    start_new_session=True,
                )
            worker.stdout = output.read_text(errors="replace")
            lines = report.read_text().splitlines()
        if not lines:
            sys.exit(f"Cannot load {module}:\n{worker.stdout}")
        return worker, [json.loads(line) for line in lines]


class FusedSuite(CPythonSuite):
    """The task and future tests again, with their fake loop built on aioev's loop.

    On the fake loop as CPython ships it, a task never takes aioev's own step.
    """

    name = "test_asyncio-fused"
    rebuilds_fake_loop = True

    def modules(self):
        return ["test_futures", "test_tasks"]


def main():
    parser = comparison.argument_parser(__doc__, default_loops=["aioev"])
    parser.add_argument(
        "--suite",
        type=Path,
        default=Path(sysconfig.get_path("stdlib"), "test"),
        help="CPython's Lib/test folder for this version (default: the interpreter's own)",
    )
    options = parser.parse_args()
    if not (options.suite / "test_asyncio").is_dir():
        parser.error(
            f"{options.suite} has no test_asyncio: install this Python's test suite "
            "(Debian: libpython3.X-testsuite) or pass --suite"
        )
    verdicts = [comparison.compare(CPythonSuite(options), options, EXPECTED)]
    if "aioev" in options.loops:
        options.loops = ["aioev"]
        verdicts.append(comparison.compare(FusedSuite(options), options, EXPECTED))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
