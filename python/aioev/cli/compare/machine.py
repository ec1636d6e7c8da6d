"""How much other work the machine does during a comparison."""

import os
import time

import psutil

BUSY_SHARE = 0.15


class OtherWork:
    """Counts from its creation, on the CPUs that we may use."""

    def __init__(self) -> None:
        self._cpus = os.sched_getaffinity(0)
        self._started = time.monotonic()
        self._before = self._seconds()

    def share(self) -> float:
        """Its part of those CPUs' time. Ask when none of our own processes is left."""
        available = (time.monotonic() - self._started) * len(self._cpus)
        return min(max((self._seconds() - self._before) / available, 0), 1)

    def _seconds(self) -> float:
        # Interrupts are left out: most are our own loopback traffic.
        everyones = sum(
            cpu.user + cpu.nice + cpu.system + cpu.steal
            for number, cpu in enumerate(psutil.cpu_times(percpu=True))
            if number in self._cpus
        )
        ours = os.times()
        return everyones - ours.user - ours.system - ours.children_user - ours.children_system
