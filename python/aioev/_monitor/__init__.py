"""aioev.monitor(): logs the stalls that `recording` finds, and answers `aioev top`."""

import math
from numbers import Real

from .._loop import observed
from .log import StallLog
from .recording import Monitor, start_recording
from .server import Server

SHORTEST_STALL = 0.001
VALID = f"a number of seconds, from {SHORTEST_STALL} up"


def switch(stall_seconds: float | None) -> None:
    if stall_seconds is None or stall_seconds is False:
        if observed.recording is not None:
            observed.recording.set_monitor(None)
    else:
        complaint = f"stall_seconds must be {VALID}, or None for off; not {stall_seconds!r}"
        if stall_seconds is True or not isinstance(stall_seconds, Real | float):
            raise TypeError(complaint)
        if not SHORTEST_STALL <= stall_seconds < math.inf:
            raise ValueError(complaint)
        recording = start_recording()
        with recording.changing:
            old = recording.monitor
            log, server = (old.log, old.server) if old else (StallLog(), Server(recording))
            recording.set_monitor(Monitor(float(stall_seconds), log, server))
    observed.obeys_environment = False


def switch_by_setting(setting: str) -> None:
    try:
        switch(float(setting.strip() or 0) or None)
    except ValueError:
        complaint = f"AIOEV_MONITOR must be {VALID}, such as 0.1, or 0 for off; not {setting!r}"
        raise ValueError(complaint) from None
