"""Run one module of test.test_asyncio for run.py, which sends the job on standard input.

The report has a line of JSON that lists the tests, then one for each as it ends.
"""

import asyncio
import faulthandler
import functools
import importlib
import inspect
import json
import os
import signal
import sys
import unittest
from unittest import mock

import loop_swap
import test
from comparison import ON_THE_LOOP, matches

# Debian ships test.support with the interpreter, apart from the suite, so search both.
# Done on import, so that it also holds in the children of multiprocessing.
test.__path__.insert(0, os.environ["CPYTHON_SUITE"])


@functools.cache
def uses_c_classes(test_class):
    source = inspect.getsource(test_class)
    return "_CTask" in source or "_CFuture" in source


class Reporter(unittest.TestResult):
    def __init__(self, job, write):
        super().__init__()
        self.job = job
        self.write = write

    def startTest(self, case):
        # Some expected failures leave a server thread waiting for good.
        is_expected = matches(short_id(case), self.job["expected"])
        faulthandler.dump_traceback_later(5 if is_expected else self.job["timeout"], exit=True)

    def stopTest(self, case):
        detail = "\n".join(text for _, text in self.errors + self.failures)
        outcome = "failed" if detail else "skipped" if self.skipped else "passed"
        if self.job["loop"] in loop_swap.loops_made:
            group = ON_THE_LOOP
        elif uses_c_classes(type(case)):
            group = "Future or Task, fake loop"
        else:
            group = "untouched by the swap"
        self.write([short_id(case), {"outcome": outcome, "group": group, "detail": detail}])
        for notes in (self.errors, self.failures, self.skipped, loop_swap.loops_made):
            notes.clear()


def short_id(case):
    return case.id().removeprefix("test.test_asyncio.")


def cases_in(suite):
    for item in suite:
        if isinstance(item, unittest.TestSuite):
            yield from cases_in(item)
        else:
            yield item


def load_cases(job):
    try:
        module = importlib.import_module(f"test.test_asyncio.{job['module']}")
    except unittest.SkipTest:
        return []
    cases = cases_in(unittest.defaultTestLoader.loadTestsFromModule(module))
    return [case for case in cases if job["tests"] is None or short_id(case) in job["tests"]]


def rebuild_fake_loop_on(loop_class):
    class Base(loop_class):
        def _run_once(self):
            loop_class._write_to_self(self)  # The clock is fake, so the poll must not wait.
            super()._run_once()

    with mock.patch("asyncio.base_events.BaseEventLoop", Base):
        importlib.import_module("test.test_asyncio.utils")


def main():
    faulthandler.enable()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's `&` has it ignored.
    job = json.load(sys.stdin)
    loop_swap.swap_in(job["loop"])
    if job["loop"] in ("aioev", "accelerated"):
        import aioev

        asyncio.tasks._CTask = aioev.Task
        asyncio.futures._CFuture = aioev.Future
        if job["rebuild_fake_loop"]:
            rebuild_fake_loop_on(aioev.Loop)

    cases = load_cases(job)
    with open(sys.argv[1], "w") as report:

        def write(line):
            print(json.dumps(line), file=report, flush=True)

        write([short_id(case) for case in cases])
        suite = unittest.TestSuite(cases)
        del cases  # The suite frees each test as it ends, and with it the test's loop.
        suite.run(Reporter(job, write))


if __name__ == "__main__":
    main()
