"""Run a command, account for every process that it starts, and leave none behind.

Usage: python -I -S supervisor.py REPORT_FD PARENT_PID COMMAND...

This is a process of its own for two reasons. Linux starts a child's peak memory at its parent's,
so the parent must be small. And it adopts orphans, such as multiprocessing's fork server, whose
CPU time would otherwise be lost.

The report is one line: the exit status, wall and CPU seconds, peak bytes, whether any process had
to be killed, and the ids of those that outlived the command.

SIGINT goes on to the command's group. SIGTERM, or the death of the parent, kills everything.
"""

import ctypes
import os
import resource
import signal
import sys
import time

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
SIGNALS = {signal.SIGCHLD, signal.SIGINT, signal.SIGTERM}
# Helpers such as multiprocessing's resource tracker clean up just after their program ends.
LINGER_SECONDS = 0.5


def prctl(option: int, value: int) -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(option, ctypes.c_ulong(value), 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "prctl failed")


def children() -> list[int]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:
                parent = int(stat.read().rpartition(b")")[2].split()[1])
        except OSError:  # It ended meanwhile.
            continue
        if parent == os.getpid():
            found.append(int(pid))
    return found


def wait_for(command: int) -> int:
    """Return the command's exit status, reaping orphans and obeying signals meanwhile."""
    while True:
        received = signal.sigwait(SIGNALS)
        if received != signal.SIGCHLD:
            os.killpg(command, signal.SIGINT if received == signal.SIGINT else signal.SIGKILL)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == command:
                return os.waitstatus_to_exitcode(ended[1])


def end_orphans(linger: float) -> tuple[list[int], bool]:
    """Return the processes that were still running, and whether any had to be killed."""
    deadline = time.monotonic() + linger
    outlived, killed = [], False
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:  # These had ended already.
            pass
        while True:
            if ended := os.waitpid(-1, os.WNOHANG)[0]:
                outlived.append(ended)
                continue
            if time.monotonic() >= deadline:
                killed = True
                for orphan in children():
                    os.kill(orphan, signal.SIGKILL)
            signal.sigtimedwait({signal.SIGCHLD}, 0.05)
    except ChildProcessError:  # None is left.
        return outlived, killed


def supervise(report: int, parent: int, argv: list[str]) -> None:
    os.set_inheritable(report, False)
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() != parent:
        return
    started = time.perf_counter()
    restored = (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ)
    command = os.posix_spawnp(
        argv[0], argv, os.environ, setpgroup=0, setsigmask=(), setsigdef=restored
    )
    status = wait_for(command)
    wall = time.perf_counter() - started
    outlived, killed = end_orphans(LINGER_SECONDS if status == 0 else 0)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = usage.ru_utime + usage.ru_stime
    figures = [status, wall, cpu, usage.ru_maxrss * 1024, int(killed), *outlived]
    os.write(report, " ".join(map(str, figures)).encode())


if __name__ == "__main__":
    supervise(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
