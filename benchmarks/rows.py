"""Every row: its workload and its size. No workload is imported until it runs."""

import dataclasses
import sys
import sysconfig
from dataclasses import dataclass, field
from typing import Any, Literal

from benchmarks.contenders import AIOFASTNET, BATCHING, FLOOR, MONITORED, TUNED

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
HAS_EAGER_TASKS = sys.version_info >= (3, 12)
CONNECTIONS = 32


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    workload: str  # "module:function" under benchmarks.workloads.
    width: int
    steps: int
    options: dict[str, object] = field(default_factory=dict)
    metric: Literal["cpu", "wall", "memory"] = "cpu"
    # Noise only ever adds to pure CPU work, so its best round counts. Otherwise the median does.
    pure_cpu: bool = False
    also: tuple[str, ...] = ()  # Contenders that take part besides the loops.
    without: tuple[str, ...] = ()  # Loops that sit it out, unless they are named.
    seconds: float = 0.2  # The least time per sample.
    most_rounds: int | None = None
    busy_thread: bool = False
    half_of: str = ""  # The row whose rate on stock asyncio, halved, is this one's fixed rate.
    scales: bool = True
    warm_up: bool = True
    timeout: float = 10
    unavailable: str = ""  # Why this Python cannot run it.


def cpu_row(name: str, title: str, workload: str, width: int, steps: int, why: str = "") -> Row:
    return Row(name, title, workload, width, steps, pure_cpu=True, unavailable=why)


def served_row(name: str, title: str, work: str) -> Row:
    return Row(name, title, "tasks:beside_a_server", 1, 10_000, {"work": work}, pure_cpu=True)


def network_row(name: str, title: str, workload: str, steps: int, **options: object) -> Row:
    return Row(name, title, workload, CONNECTIONS, steps, options, also=(AIOFASTNET,), timeout=15)


def app_row(name: str, title: str, workload: str, steps: int, **options: object) -> Row:
    also = (AIOFASTNET, BATCHING, *[MONITORED] * (name == "uvicorn"))
    row = network_row(name, title, f"apps.{workload}", steps, **options)
    return dataclasses.replace(row, also=also, seconds=0.4)


def service_row(name: str, title: str, workload: str, connections: int) -> Row:
    title = f"{title}, {connections:,} connections"
    # Samples are long, and rloop cannot run them all.
    row = Row(name, title, f"services.{workload}", connections, 1, also=(TUNED,), timeout=40)
    return dataclasses.replace(row, without=("rloop",), seconds=2)


def at_half_load(row: Row) -> Row:
    title = f"{row.title.rpartition(', ')[0]}, half load"
    return dataclasses.replace(row, name=f"{row.name}_half", title=title, half_of=row.name, also=())


def beside_a_busy_thread(row: Row) -> Row:
    name, title = f"{row.name}_busy", f"{row.title}, beside a busy thread"
    changes: dict[str, Any] = {"metric": "wall", "busy_thread": True, "width": min(row.width, 8)}
    return dataclasses.replace(row, name=name, title=title, seconds=0.4, **changes)


def thread_row(name: str, title: str, workload: str) -> Row:
    return Row(name, title, f"threads:{workload}", 1, 8, metric="wall", scales=False)


def lookup_row(name: str, title: str, host: str) -> Row:
    return Row(name, title, "interfaces:getaddrinfo", 10, 20, {"host": host})


def echo_row(
    name: str,
    title: str,
    *,
    style: str = "protocol",
    client: str = "tcp",
    size: int = 900,
    connections: int = CONNECTIONS,
    trips: int = 4000,
) -> Row:
    return Row(
        name,
        title,
        "echo:round_trips",
        connections,
        max(1, trips // connections),
        {"style": style, "client": client, "size": size},
        also=(AIOFASTNET, BATCHING, *[FLOOR] * ("tls" not in client)),
        # Rows that are about a number of connections keep it. More datagrams than this in flight
        # would overflow the socket's buffer, and the client does not send again.
        scales=connections == CONNECTIONS and client != "udp",
    )


def held_tasks_row(name: str, count: int) -> Row:
    title = f"Hold and finish {count:,} tasks"
    row = Row(name, title, "tasks:hold", count, 1, scales=False, warm_up=False, timeout=60)
    return dataclasses.replace(row, most_rounds=1) if count > 100_000 else row


def idle_row(name: str, title: str, count: int, client: str) -> Row:
    workload, options = "memory:idle_connections", {"client": client}
    return Row(
        name,
        title,
        workload,
        count,
        1,
        {**options},
        "memory",
        also=(AIOFASTNET,),
        most_rounds=1,
        scales=False,
        timeout=20,
    )


def parallel_row(name: str, title: str, loops: int) -> Row:
    why = "" if FREE_THREADED else "needs a free-threaded Python"
    return Row(
        name,
        title,
        "lifecycle:parallel",
        100,
        100,
        {"loops": loops},
        "wall",
        pure_cpu=True,
        unavailable=why,
    )


def async_tree_row(variant: str, task_groups: bool) -> Row:
    name = "async_tree" + ("" if variant == "none" else f"_{variant}") + ("_tg" * task_groups)
    return Row(
        name,
        name,
        "async_tree:run",
        1,
        1,
        {"variant": variant, "task_groups": task_groups},
        pure_cpu=True,
        scales=False,
        warm_up=False,
        timeout=30,
        unavailable=NO_EAGER_TASKS if "eager" in variant else "",
    )


NO_EAGER_TASKS = "" if HAS_EAGER_TASKS else "needs Python 3.12"
ASYNC_TREE_VARIANTS = (
    "none",
    "io",
    "memoization",
    "cpu_io_mixed",
    "eager",
    "eager_io",
    "eager_memoization",
    "eager_cpu_io_mixed",
)
ASYNC_TREES = [async_tree_row(each, tg) for each in ASYNC_TREE_VARIANTS for tg in (False, True)]

TABLE = [
    cpu_row("switch", "Task switch: await sleep(0)", "tasks:switch", 100, 200),
    cpu_row("spawn", "Create and await a task", "tasks:spawn", 100, 100),
    cpu_row("future", "Await a future", "tasks:future", 100, 100),
    cpu_row("sleep", "Timed sleep among 5,000 tasks", "tasks:sleep", 5000, 8),
    cpu_row("stock_task", "A stock Task, made directly", "tasks:stock_task", 100, 100),
    cpu_row("eager_task", "Eager tasks", "tasks:eager_task", 100, 100, NO_EAGER_TASKS),
    cpu_row("cancellation", "Cancel a sleeping task", "tasks:cancellation", 100, 50),
    cpu_row("exception", "A task that raises", "tasks:exception", 100, 100),
    cpu_row("contextvar", "Context variables in a child task", "tasks:context_variable", 100, 100),
    cpu_row("asyncgen", "An async generator of two items", "tasks:async_generator", 100, 100),
    cpu_row("call_soon", "call_soon", "callbacks:call_soon", 1000, 40),
    cpu_row("timer_cancel", "call_later, then cancel", "callbacks:timer_cancel", 1000, 20),
    cpu_row("timer_fire", "call_later that fires", "callbacks:timer_fire", 5000, 4),
    Row("threadsafe", "call_soon_threadsafe from a thread", "callbacks:threadsafe", 100, 100),
    cpu_row("lone_switch", "Task switch, one task", "tasks:switch", 1, 20_000),
    served_row("served_switch", "Task switch, one task and an idle server", "switch"),
    served_row("served_spawn", "Spawn, one task and an idle server", "spawn"),
    cpu_row("call_flood", "100,000 call_soon at once", "callbacks:call_soon", 100_000, 1),
    cpu_row("timer_flood", "100,000 timers that fire", "callbacks:timer_fire", 100_000, 1),
    cpu_row("cancel_flood", "100,000 timers, cancelled", "callbacks:timer_cancel", 100_000, 1),
    Row("thread_flood", "100,000 calls from a thread", "callbacks:threadsafe", 100_000, 1),
    cpu_row("gather", "gather tree, per node", "helpers:gather", 1555, 4),
    cpu_row("task_group", "TaskGroup tree, per node", "helpers:task_group", 1555, 4),
    cpu_row("wait", "wait, per task", "helpers:wait", 100, 100),
    cpu_row("as_completed", "as_completed, per task", "helpers:as_completed", 100, 100),
    cpu_row("shield", "shield", "helpers:shield", 100, 50),
    cpu_row("wait_for", "wait_for that does not fire", "helpers:wait_for", 100, 50),
    cpu_row("timeout", "timeout that does not fire", "helpers:timeout", 100, 50),
    cpu_row("queue", "Bounded Queue, per item", "helpers:queue", 10, 1000),
    cpu_row("lock", "Contended Lock", "helpers:lock", 100, 50),
    cpu_row("semaphore", "Contended Semaphore", "helpers:semaphore", 100, 50),
    cpu_row("event", "Event", "helpers:event", 100, 100),
    *ASYNC_TREES,
    echo_row("echo", "Protocol echo, 900 B"),
    echo_row("echo_96k", "Protocol echo, 96 kB", size=96_000, trips=1000),
    echo_row("three_parts", "A reply written in three parts", style="three_parts"),
    echo_row("streams", "Streams: readline, write, drain", style="streams"),
    echo_row("sockets", "sock_recv and sock_sendall", style="sockets"),
    echo_row("tls", "TLS through a Protocol", client="tls"),
    echo_row("tls_streams", "TLS through streams", style="streams", client="tls"),
    echo_row("udp", "UDP echo", client="udp"),
    echo_row("accept", "Connect, one exchange, close", client="churn", trips=1000),
    echo_row("echo_100b", "Protocol echo, 100 B", size=100),
    echo_row("echo_10k", "Protocol echo, 10 kB", size=10_000),
    echo_row("streams_60k", "Streams, 60 kB", style="streams", size=60_000, trips=1000),
    echo_row("echo_1m", "Protocol echo, 1 MiB", size=2**20, trips=128),
    echo_row("tls_96k", "TLS echo, 96 kB", client="tls", size=96_000, trips=500),
    echo_row("tls_1m", "TLS echo, 1 MiB", client="tls", size=2**20, trips=64),
    echo_row("conns_1", "Protocol echo, 1 connection", connections=1, trips=1000),
    echo_row("conns_100", "Protocol echo, 100 connections", connections=100),
    echo_row("conns_1k", "Protocol echo, 1,000 connections", connections=1000),
    echo_row("conns_10k", "Protocol echo, 10,000 connections", connections=10_000, trips=20_000),
    Row("to_thread", "to_thread", "interfaces:to_thread", 10, 50),
    Row("from_thread", "run_coroutine_threadsafe", "interfaces:from_thread", 10, 50),
    lookup_row("getaddrinfo", "getaddrinfo of localhost", "localhost"),
    lookup_row("parse_address", "getaddrinfo of 127.0.0.1", "127.0.0.1"),
    network_row("connect", "Outgoing connection", "interfaces:connect", 10),
    echo_row("handshake", "TLS handshake, as server", client="tls-churn", trips=64),
    Row("subprocess", "Run a subprocess", "interfaces:run_subprocess", 4, 4),
    network_row("pipes", "A message through a pipe", "interfaces:pipes", 100),
    network_row("sendfile", "sendfile of 64 KiB, and its echo", "interfaces:sendfile", 10),
    echo_row("writelines", "writelines of nine parts", style="writelines"),
    echo_row("add_reader", "Echo through add_reader", style="add_reader"),
    Row(
        "close_duplicated",
        "Close a duplicated socket beside 4,000 connections",
        "interfaces:close_duplicated",
        1,
        10,
        scales=False,
    ),
    thread_row(
        "thread_by_task", "to_thread beside a task that yields every 0.1 ms", "beside_a_task"
    ),
    thread_row(
        "thread_sqlite", "sqlite in a thread beside a Queue pipeline", "sqlite_beside_a_pipeline"
    ),
    thread_row(
        "thread_file", "A file read in a thread beside a Queue pipeline", "file_beside_a_pipeline"
    ),
    Row(
        "import",
        "Start Python and import the loop",
        "lifecycle:start",
        1,
        1,
        pure_cpu=True,
        scales=False,
    ),
    cpu_row("new_loop", "Create, run and close a loop", "lifecycle:new_loop", 20, 1),
    Row(
        "task_memory",
        "A sleeping task",
        "memory:sleeping_tasks",
        100_000,
        1,
        metric="memory",
        most_rounds=1,
    ),
    idle_row("tcp_memory", "An idle connection", 10_000, "tcp"),
    idle_row("tls_memory", "An idle TLS connection", 500, "tls"),
    held_tasks_row("tasks_10k", 10_000),
    held_tasks_row("tasks_100k", 100_000),
    held_tasks_row("tasks_1m", 1_000_000),
    parallel_row("one_loop", "Tasks on one loop, wall time", 1),
    parallel_row("two_loops", "Tasks on two loops, wall time", 2),
    app_row("uvicorn", "uvicorn, bare ASGI", "asgi:bare", 1, tls=False),
    app_row("uvicorn_tls", "uvicorn, bare ASGI, TLS", "asgi:bare", 1, tls=True),
    app_row("fastapi", "FastAPI with a middleware", "fastapi_app:serve", 1),
    app_row("aiohttp_server", "aiohttp server", "aiohttp_app:serve", 1),
    app_row("aiohttp_client", "aiohttp client", "aiohttp_app:fetch", 40),
    app_row("ws_echo", "websockets echo", "websocket_app:echo", 40),
    app_row("ws_broadcast", "websockets broadcast", "websocket_app:fan_out", 40),
    app_row("redis", "redis-py", "redis_app:get", 40),
    app_row("asyncpg", "asyncpg", "asyncpg_app:query", 40),
    Row("anyio", "anyio pipeline", "apps.anyio_app:pipeline", 10, 100, also=(BATCHING,)),
    service_row("orm", "FastAPI, SQLAlchemy, PostgreSQL", "orm:serve", 200),
    service_row("wide", "FastAPI with a middleware", "fastapi_services:plain", 2000),
    service_row("gateway", "Gateway to three backends", "gateway:serve", 400),
    service_row("django", "Django", "django_service:serve", 100),
    service_row("sse", "Tokens over SSE", "fastapi_services:tokens", 1000),
    service_row("crawler", "httpx crawler", "crawler:crawl", 200),
    service_row("cycles", "FastAPI that leaves cycles", "fastapi_services:cycles", 400),
]
TABLE += [at_half_load(row) for row in TABLE if row.name in ("orm", "gateway", "sse")]
TABLE += [
    beside_a_busy_thread(row) for row in TABLE if row.name in ("connect", "handshake", "subprocess")
]
ROWS = {row.name: row for row in TABLE}
