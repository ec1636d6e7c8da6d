"""Which of asyncio's functions have C versions, and what else those versions stand in for."""

from typing import NamedTuple


class Family(NamedTuple):
    """Functions that are replaced together or not at all. Paths start below `asyncio`."""

    name: str
    replaced: tuple[str, ...]
    bypassed: tuple[str, ...] = ()
    """Functions that the originals call and the C versions do not."""
    studied: tuple[str, ...] = ()
    """Functions that still run, but whose source the C versions depend on."""


def members(owner: str, names: str) -> tuple[str, ...]:
    return tuple(f"{owner}.{name}" for name in names.split())


GUARD = "acquire release __aenter__ __aexit__"

FAMILIES = (
    Family("sleep", ("tasks.sleep",)),
    Family(
        "gather",
        ("tasks.gather",),
        members("tasks", "ensure_future _ensure_future _GatheringFuture.__init__"),
    ),
    Family(
        "TaskGroup",
        members("taskgroups.TaskGroup", "__aenter__ __aexit__ create_task _on_task_done"),
        members("taskgroups.TaskGroup", "_aexit"),
        members("taskgroups.TaskGroup", "__init__"),
    ),
    Family(
        "timeout",
        members("timeouts", "timeout Timeout.__aenter__ Timeout.__aexit__"),
        members("timeouts.Timeout", "__init__ reschedule"),
    ),
    Family(
        "Queue",
        members("queues.Queue", "put put_nowait get get_nowait"),
        members("queues.Queue", "_put _get _wakeup_next _get_loop empty full qsize"),
        members("queues.Queue", "task_done"),
    ),
    Family("Lock", members("locks.Lock", GUARD), members("locks.Lock", "_wake_up_first _get_loop")),
    Family(
        "Semaphore",
        members("locks.Semaphore", GUARD),
        members("locks.Semaphore", "locked _wake_up_next _get_loop"),
    ),
    Family("Event", members("locks.Event", "wait set"), members("locks.Event", "_get_loop")),
    Family(
        "StreamReader",
        members("streams.StreamReader", "read readexactly readline readuntil"),
        members("streams.StreamReader", "_maybe_resume_transport"),
    ),
    Family(
        "StreamWriter",
        members("streams.StreamWriter", "drain"),
        members("streams", "StreamReader.exception StreamReaderProtocol._drain_helper"),
    ),
)
