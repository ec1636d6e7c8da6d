"""Another process's CPU clock. psutil's figures advance only in steps of 10 ms."""

import time


def own_cpu_seconds(pid: int) -> float:
    """The CPU time of a living process, without that of its children."""
    return time.clock_gettime(~pid << 3 | 2)  # What clock_getcpuclockid(3) gives on Linux.
