from typing import NamedTuple


class Stats(NamedTuple):
    """A snapshot of one loop. Totals count from its creation; times are in seconds."""

    turns: int
    """Times the loop has gone through its ready queue."""
    callbacks: int
    """Callbacks, timers and I/O events taken from that queue."""
    task_steps: int
    """Times the loop has resumed a task."""
    busy_time: float
    """Time spent running and not waiting."""
    idle_time: float
    """Time spent waiting for I/O or a timer."""
    queue_length: int
    """Work that is ready now."""
    timers: int
    """Timers that are set now."""
    descriptors: int
    """Descriptors that are watched now."""
    bytes_read: int
    """Bytes that transports and the sock_* calls have taken from the kernel."""
    bytes_written: int
    """Bytes that they have given to it."""
