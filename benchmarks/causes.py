"""Why aioev can be behind on a row. The manual's page shows a cause when a run finds it behind."""

NOISE = "The difference is within the noise"
UNKNOWN = "No cause is known"
ROWS_BY_CAUSE = {
    "Requests leave cycles, so older collections are held back little or not at all. zuvloop also "
    "joins the parts of a reply into one system call": "cycles crawler sse sse_half django",
    "As on stock asyncio, whose order of events aioev keeps, this service sets off about five "
    "times as many young collections as on libuv's loops": "orm",
    "With few requests in flight there are no collections to skip, and zuvloop joins the parts of "
    "a reply into one system call": "orm_half",
    "The system calls are the same on every fast loop, and their cost varies by as much": (
        "echo echo_96k three_parts"
    ),
    "aioev reads one datagram a turn, as asyncio does, so that bursts overrun no queue": "udp",
    "uvloop reads a connection until it is empty, which suits the kernel's buffers. aioev reads "
    "each once a turn, as asyncio does": "echo_1m",
    "The batching loop sends what has waited a millisecond, so a long turn takes more system calls "
    "than on zuvloop": "ws_broadcast",
    "aioev starts a child with `subprocess.Popen`, as asyncio does, which releases the GIL for "
    "most of its system calls. uvloop spawns in C": "subprocess subprocess_busy",
    "`ssl` releases the GIL at each step of a handshake, and the busy thread then keeps it for "
    "5 ms. aiofastnet holds it, which stops other threads if a key store is slow": "handshake_busy",
    "Like asyncio, aioev keeps both ends' addresses as objects, which take 0.3 kB": "tcp_memory",
    "Two more system calls: a poll for the next connection, and a look at `SO_LINGER`": "accept",
    "aioev keeps asyncio's checks of the file, and gives other tasks a turn after each": "sendfile",
}
CAUSES = {row: cause for cause, rows in ROWS_BY_CAUSE.items() for row in rows.split()}
