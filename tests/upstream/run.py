"""Run the suites of aiohttp, uvicorn, anyio, websockets and Tornado on aioev and its baselines."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "harness"))

import comparison
import sources

HERE = Path(__file__).resolve().parent


@dataclass
class Project:
    plugins: list[str]
    arguments: list[str]
    download: Callable = sources.download_sdist
    settings: str = "pyproject.toml"
    unfit_loops: tuple[str, ...] = ()


PROJECTS = {
    "aiohttp": Project(
        ["pytest_mock"],
        [
            "-m=not dev_mode and not autobahn and not internal",
            "--ignore-glob=*/test_benchmarks_*",
            "--ignore=tests/autobahn",
            "tests",
        ],
        settings="pytest.ini",
    ),
    # Two of its tests check that `--loop asyncio` gives the stock class, which the swap changes.
    "uvicorn": Project(
        ["anyio", "pytest_mock"],
        [
            "-k=not test_get_loop_factory and not test_loop_auto_fallback",
            "--ignore=tests/benchmarks",
            "tests",
        ],
    ),
    # Its own runs on uvloop and Trio do not involve the loop under test.
    "anyio": Project(
        ["anyio", "pytest_mock"], ["-m=not network", "-k=not uvloop and not trio", "tests"]
    ),
    # Its sdist leaves out the asyncio tests; Debian's source package has them.
    # They crash uvloop again and again.
    "websockets": Project(
        [], ["--ignore=tests/sync", "tests"], sources.download_from_debian, unfit_loops=("uvloop",)
    ),
    # Its tests fail on any log record, and its own runner silences the access log.
    "tornado": Project([], ["--log-disable=tornado.access", "tornado/test"]),
}


class UpstreamSuite:
    def __init__(self, project, options):
        self.name = f"{project}-{sources.pinned_version(project)}"
        self.project = PROJECTS[project]
        self.source = sources.unpacked(project, self.project.download)
        self.options = options

    def command(self):
        plugins = ["swap_plugin", "xdist", "timeout", "no:cacheprovider", *self.project.plugins]
        return [
            *(comparison.LOOPBACK, sources.prepared_python(), "-m", "pytest"),
            *(f"-p{plugin}" for plugin in plugins),
            # The projects' own options turn on coverage and set the number of processes.
            "--override-ini=addopts=",
            f"--config-file={self.project.settings}",
            f"--numprocesses={self.options.jobs}",
            "--max-worker-restart=1000",
            f"--timeout={self.options.timeout}",
            "--tb=short",
            *self.project.arguments,
        ]

    def run(self, loop, tests=None):
        log = comparison.BUILD / f"{self.name}-{loop}{'-rerun' if tests else ''}.log"
        with tempfile.TemporaryDirectory() as folder, log.open("w") as output:
            job, report = Path(folder, "job"), Path(folder, "report")
            job.write_text(json.dumps({"loop": loop, "tests": tests, "report": str(report)}))
            environment = comparison.worker_environment(
                HERE,
                UPSTREAM_JOB=str(job),
                PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
                PYTHONHASHSEED="0",
                # websockets' tests time their steps in milliseconds unless told otherwise.
                WEBSOCKETS_TESTS_TIMEOUT_FACTOR="20",
            )
            pytest = subprocess.run(
                self.command(),
                cwd=self.source,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            # 1 means that tests failed, and 5 that a rerun's tests do not exist on this loop.
            if pytest.returncode not in (0, 1, 5) or not report.exists():
                sys.exit(f"pytest ended with {pytest.returncode}: see {log}")
            return json.loads(report.read_text())


def main():
    parser = comparison.argument_parser(__doc__, default_loops=["asyncio", "uvloop", "aioev"])
    parser.add_argument("--projects", nargs="+", choices=PROJECTS, default=PROJECTS)
    options = parser.parse_args()
    loops, verdicts = options.loops, []
    for name in options.projects:
        options.loops = [loop for loop in loops if loop not in PROJECTS[name].unfit_loops]
        suite = UpstreamSuite(name, options)
        verdicts.append(comparison.compare(suite, options, HERE / "expected.toml"))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
