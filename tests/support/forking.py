"""Run a test body in a child process, so that a crash or a hang fails only that test."""

import contextlib
import faulthandler
import gc
import json
import os
import resource
import signal
import sys
import tempfile
import threading
import time
import traceback

import pytest


def run_forked(body, seconds):
    """Call ``body()`` in a child and pass, skip or fail as it did."""
    with tempfile.TemporaryFile("w+") as report:
        sys.stdout.flush()
        sys.stderr.flush()
        pid = os.fork()
        if pid == 0:
            _be_the_child(body, report)
        try:
            finished = _exits_within(pid, seconds)
            if not finished:
                os.kill(pid, signal.SIGABRT)  # faulthandler shows where it was stuck
                _exits_within(pid, 1)
        finally:
            # Not reaped yet, so the id is still ours: end it and what it spawned.
            for end in (os.killpg, os.kill):
                with contextlib.suppress(ProcessLookupError):
                    end(pid, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        report.seek(0)
        text = report.read()
    if not finished:
        pytest.fail(f"hang: not finished after {seconds:g} s", pytrace=False)
    if status < 0:
        pytest.fail(f"crash: {signal.Signals(-status).name}", pytrace=False)
    if status or not text:
        pytest.fail(f"exited early with status {status}", pytrace=False)
    outcome, detail = json.loads(text)
    if outcome == "skipped":
        pytest.skip(detail)
    if outcome == "failed":
        pytest.fail(detail, pytrace=False)


def _exits_within(pid, seconds):
    deadline = time.monotonic() + seconds
    while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True


def _be_the_child(body, report):
    status = 1
    try:
        os.setpgid(0, 0)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        faulthandler.enable(2)
        gc.freeze()  # or gc.collect() would copy every page of pytest's heap
        json.dump(_outcome_of(body), report)
        for stream in (report, sys.stdout, sys.stderr):
            stream.flush()
        status = 0
    finally:
        os._exit(status)


def _outcome_of(body):
    unseen = []

    def note(event):
        # CPython imports `warnings` to say that a coroutine was never awaited. That fails when the
        # collector strikes inside a namedtuple's constructor, which has no builtins.
        if repr(event.exc_value) != "KeyError('__import__')":
            unseen.extend(traceback.format_exception(event.exc_value))

    sys.unraisablehook = threading.excepthook = note
    try:
        body()
        gc.collect()  # or a failing destructor would show only now and then
    except pytest.skip.Exception as skip:
        return "skipped", str(skip)
    except BaseException:
        return "failed", traceback.format_exc()
    if unseen:
        return "failed", "raised in a thread or a destructor:\n" + "".join(unseen)
    return "passed", ""
