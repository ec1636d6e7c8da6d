"""The versions of asyncio's helpers that the C versions were tested against.

Each family's fingerprints map to their traits. A comment names the first release that was tested.
"""

# Where versions differ in the common case. The same numbers are in src/helpers/helper.h.
SETTLES_DONE_TASKS = 1 << 0  # an eager task that is done gets no callback
CANCELS_LATE_TASKS = 1 << 1  # create_task() looks whether the eager step cancelled the group
EXIT_DROPS_REFERENCES = 1 << 2
EXIT_RETURNS_TRUE = 1 << 3
COUNTS_CANCELLATIONS = 1 << 4  # Timeout._cancelling exists
WAKES_ALL_IT_CAN = 1 << 5  # a waiter that leaves hands out every free permit

KNOWN: dict[str, dict[str, int]] = {
    "sleep": {
        "0871d344ea34": 0,  # 3.11.2
        "b2c15b0d777a": 0,  # 3.13.0
    },
    "gather": {
        "2354d87a2458": 0,  # 3.11.2
        "cf9f7d59b2f2": SETTLES_DONE_TASKS,  # 3.12.1
        "18ac169e1f72": SETTLES_DONE_TASKS,  # 3.14.0
        "90f1b8a6dcb1": SETTLES_DONE_TASKS,  # 3.14.8
        "4cb4e43a5a70": SETTLES_DONE_TASKS,  # 3.15.1
    },
    "TaskGroup": {
        "6b56a6092163": 0,  # 3.11.2
        "7af5e798522e": 0,  # 3.11.7
        "1ba32c02d28f": SETTLES_DONE_TASKS,  # 3.12.1
        "7595e5d25a78": SETTLES_DONE_TASKS | EXIT_DROPS_REFERENCES,  # 3.12.8
        "ae0c7750aafc": EXIT_DROPS_REFERENCES,  # 3.12.15
        "bace64578b39": SETTLES_DONE_TASKS,  # 3.13.0
        "cce22a98e10f": EXIT_DROPS_REFERENCES,  # 3.13.2
        "2a5cec6e1e63": EXIT_DROPS_REFERENCES,  # 3.14.0
        "059982d1584f": EXIT_DROPS_REFERENCES | CANCELS_LATE_TASKS | EXIT_RETURNS_TRUE,  # 3.15.0
    },
    "timeout": {
        "a5efc54bc532": 0,  # 3.11.2
        "1c92dd6b1841": COUNTS_CANCELLATIONS,  # 3.11.4
        "e5a66de37ed8": COUNTS_CANCELLATIONS,  # 3.11.7
        "21b746f9d585": COUNTS_CANCELLATIONS,  # 3.13.0
        "05a52a19c7e0": COUNTS_CANCELLATIONS,  # 3.14.0
    },
    "Queue": {
        "fb9c012d01e7": 0,  # 3.11.2
        "0ecf3fbb21b7": 0,  # 3.13.0
    },
    "Lock": {
        "cdf5cf6a24b8": 0,  # 3.11.2
    },
    "Semaphore": {
        "61748741c868": 0,  # 3.11.2
        "7878483422e4": WAKES_ALL_IT_CAN,  # 3.13.0
    },
    "Event": {
        "e6cd727ea956": 0,  # 3.11.2
    },
    "StreamReader": {
        "3d6d6dddac72": 0,  # 3.11.2
        "1d925e016b9b": 0,  # 3.12.1
        "b6a762e3ec57": 0,  # 3.13.0
        "7bc94c54cb1c": 0,  # 3.15.0
    },
    "StreamWriter": {
        "7d6ced94e135": 0,  # 3.11.2
    },
}
