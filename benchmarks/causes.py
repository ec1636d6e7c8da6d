"""Why aioev can be behind on a row. The manual's page shows a cause when a run finds it behind."""

UNKNOWN = "No cause is known"
KERNEL = "Nearly all of the cost is the kernel's, on every fast loop, and it varies between runs"
CYCLES = "Its requests leave cycles, so collections are not futile and are not held back"
CAUSES = {
    **dict.fromkeys(["echo", "echo_96k", "udp"], KERNEL),
    **dict.fromkeys(["cycles", "crawler", "sse", "sse_half"], CYCLES),
}
