"""The tables of the report. A row that is in several of them is measured once."""

from dataclasses import dataclass

from aioev.cli.errors import UsageError
from benchmarks.contenders import ACCELERATED, AIOEV
from benchmarks.rows import ASYNC_TREES, ROWS, Row


@dataclass(frozen=True)
class Group:
    name: str
    title: str
    row_names: str
    subject: str = AIOEV  # The contender that the ratios are about.
    has_peaks: bool = False  # Whether its peak memory is worth a table.
    quotients: tuple[tuple[str, str, str], ...] = ()  # A title, and two rows to divide.

    @property
    def rows(self) -> list[Row]:
        return [ROWS[name] for name in self.row_names.split()]


TREES = " ".join(row.name for row in ASYNC_TREES)
TABLE = [
    Group("services", "Services", "orm wide gateway django sse crawler cycles", has_peaks=True),
    Group("half_load", "Services at half load", "orm_half gateway_half sse_half", has_peaks=True),
    Group("tasks", "Tasks", "switch spawn future sleep"),
    Group("callbacks", "Callbacks and timers", "call_soon timer_cancel timer_fire threadsafe"),
    Group(
        "extremes",
        "One task alone, and floods",
        "lone_switch served_switch served_spawn call_flood timer_flood cancel_flood thread_flood",
    ),
    Group(
        "io", "Network I/O", "echo echo_96k three_parts streams sockets tls tls_streams udp accept"
    ),
    Group(
        "sweep",
        "Message sizes and connection counts",
        "echo_100b echo_10k streams_60k echo_1m tls_96k tls_1m "
        "conns_1 conns_100 conns_1k conns_10k",
    ),
    Group(
        "features",
        "Other kinds of task",
        "stock_task eager_task cancellation exception contextvar asyncgen",
    ),
    Group(
        "helpers",
        "asyncio's helpers",
        "gather task_group wait as_completed shield wait_for queue lock",
    ),
    Group(
        "accelerated",
        "asyncio's helpers with accelerate()",
        "sleep gather task_group queue lock semaphore timeout",
        ACCELERATED,
    ),
    Group(
        "accelerated_more",
        "Other work with accelerate()",
        "switch wait_for event streams tls_streams",
        ACCELERATED,
    ),
    Group("trees", "pyperformance's async_tree", TREES),
    Group("accelerated_trees", "pyperformance's async_tree with accelerate()", TREES, ACCELERATED),
    Group(
        "interfaces",
        "Other interfaces",
        "to_thread from_thread getaddrinfo parse_address connect handshake subprocess pipes "
        "sendfile writelines add_reader close_duplicated",
    ),
    Group(
        "threads",
        "Threads beside a loop",
        "thread_by_task thread_sqlite thread_file connect_busy handshake_busy subprocess_busy",
    ),
    Group("lifecycle", "Starting and stopping", "import new_loop"),
    Group("memory", "Memory", "task_memory tcp_memory tls_memory"),
    Group(
        "scale",
        "Many tasks and connections",
        "tasks_10k tasks_100k tasks_1m conns_100 conns_10k",
        quotients=(
            ("Growth of the cost per task", "tasks_1m", "tasks_10k"),
            ("Growth of the cost per round trip", "conns_10k", "conns_100"),
        ),
    ),
    Group(
        "parallel",
        "A loop on each core",
        "one_loop two_loops",
        quotients=(("Work of two loops over that of one", "one_loop", "two_loops"),),
    ),
    Group(
        "apps",
        "Real apps",
        "uvicorn uvicorn_tls fastapi aiohttp_server aiohttp_client ws_echo ws_broadcast redis "
        "asyncpg anyio",
    ),
]
GROUPS = {group.name: group for group in TABLE}
DEFAULT = ["tasks", "callbacks", "io"]
# What the manual's page shows: these groups, and these rows of others.
PAGE_INTERFACES = "echo_1m sendfile subprocess close_duplicated"
PAGE_SCALE = "tasks_10k tasks_100k tasks_1m"
PAGE = (
    "services half_load apps io tasks callbacks accelerated threads memory "
    f"{PAGE_INTERFACES} {PAGE_SCALE}"
)


def select(names: list[str]) -> list[Group]:
    """The named groups, then one more that holds the rows that were named singly."""
    names = [each for name in names for each in (PAGE.split() if name == "page" else [name])]
    if unknown := [name for name in names if name not in {*GROUPS, *ROWS, "all"}]:
        raise UsageError(f"no group or row is called {unknown[0]!r}: see --list")
    groups = TABLE if "all" in names else [GROUPS[name] for name in names if name in GROUPS]
    rows = " ".join(name for name in names if name in ROWS)
    return [*groups, Group("rows", "Chosen rows", rows)] if rows else groups
