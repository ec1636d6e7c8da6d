"""Records as Chrome trace events, which Perfetto opens."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path

from ..._core import EVENT_FORMAT
from ..._monitor.stalls import Place
from ..outputs import writing
from .findings import Findings
from .records import Record


def write_trace(path: Path, findings: Findings) -> None:
    """Event by event, so that memory does not grow with the number of workers."""
    with writing(path), path.open("w") as file:
        other = json.dumps({"dropped_events": findings.dropped_events})
        file.write(f'{{"displayTimeUnit": "ms", "otherData": {other}, "traceEvents": [')
        separator = "\n"
        for record in findings.records:
            for event in trace_events(record, findings.started):
                file.write(separator + json.dumps(event, separators=(",", ":")))
                separator = ",\n"
        file.write("\n]}\n")


def trace_events(record: Record, origin: float) -> Iterator[dict[str, object]]:
    track = {"pid": record.process, "tid": record.thread}

    def event(place: Place, start: float, seconds: float, **details: float) -> dict[str, object]:
        where = {"file": place.file, "line": place.line} if place.file else {}
        times = {"ts": microseconds(start - origin), "dur": microseconds(seconds)}
        return {
            "name": place.name,
            "cat": "loop",
            "ph": "X",
            **times,
            **track,
            "args": where | details,
        }

    yield {"name": "thread_name", "ph": "M", "ts": 0, **track, "args": {"name": "event loop"}}
    steps = sorted(struct.iter_unpack(EVENT_FORMAT, record.events))
    # A stall is worth seeing even if the steps around it were dropped.
    for stall in sorted(record.stalls, key=lambda stall: stall.start):
        if record.dropped_events and stall.start < steps[0][0]:
            yield event(stall.work, stall.start, stall.seconds)
    for start, seconds, waited, site in steps:
        yield event(record.figures.places[site], start, seconds, waited_us=microseconds(waited))


def microseconds(seconds: float) -> float:
    return round(seconds * 1e6, 3)
