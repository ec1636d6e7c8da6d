"""What accelerate() bypasses, in the form of `_originals.BYPASSED`.

The functions of a family call each other, so they are replaced together or not at all. Those that
have a C version are named in src/accelerate. The C versions copy or rely on the logic of the rest.
"""

import sys
from asyncio import events, futures, locks, queues, taskgroups, tasks, timeouts

_GUARD = "acquire release __aenter__ __aexit__ _get_loop"
_RUNNING_TASK: dict[object, str] = {events: "get_running_loop", tasks: "current_task"}
_AWAIT_GRAPH: dict[object, str] = {}
if sys.version_info >= (3, 14):
    _AWAIT_GRAPH[futures] = "future_add_to_awaited_by future_discard_from_awaited_by"
_ENSURE_FUTURE = "ensure_future" if sys.version_info >= (3, 12) else "_ensure_future"

# For each name of ACCELERATED_PATHS in src/cpython/patched.h.
FAMILIES: dict[str, dict[object, str]] = {
    "SLEEP": {tasks: "sleep", events: "get_running_loop", futures: "_set_result_unless_cancelled"},
    "GATHER": {
        tasks: f"gather {_ENSURE_FUTURE} _GatheringFuture",
        getattr(tasks, "_GatheringFuture", None): "__init__",
        **_AWAIT_GRAPH,
    },
    "TASK_GROUP": {
        taskgroups.TaskGroup: "__init__ __aenter__ create_task _on_task_done",
        **_RUNNING_TASK,
        **_AWAIT_GRAPH,
    },
    "TIMEOUT": {
        timeouts: "timeout Timeout",
        timeouts.Timeout: "__init__ __aenter__ __aexit__ reschedule",
        **_RUNNING_TASK,
    },
    "QUEUE": {
        queues.Queue: "put put_nowait get get_nowait _put _get _wakeup_next _get_loop"
        " empty full qsize task_done",
        locks.Event: "clear",
    },
    "LOCK": {locks.Lock: f"{_GUARD} _wake_up_first"},
    "SEMAPHORE": {locks.Semaphore: f"{_GUARD} locked _wake_up_next"},
    "EVENT": {locks.Event: "wait set _get_loop"},
}
