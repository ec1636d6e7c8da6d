"""Starting, awaiting and stopping server processes."""

import contextlib
import os
import signal
import socket
import subprocess
import time

PATIENCE = 60


def wait_until(predicate):
    deadline = time.monotonic() + PATIENCE
    while not predicate():
        assert time.monotonic() < deadline, "the awaited condition never held"
        time.sleep(0.05)


def wait_for_port(port):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_listening)


@contextlib.contextmanager
def running(command, **options):
    """On leaving, the process must obey SIGTERM; whatever it leaves behind is killed."""
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0, **options)
    try:
        yield process
        process.terminate()
        process.wait(PATIENCE)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
