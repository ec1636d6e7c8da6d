"""An HTTP server that is cheaper than any client. Arguments: BODY DELAY. It prints its port."""

import asyncio
import gc
import sys

from benchmarks.peer import HOST
from benchmarks.workloads.echo import BACKLOG, Echo

BODY, DELAY = sys.argv[1].encode(), float(sys.argv[2])
REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(BODY), BODY)


class Responder(Echo):
    unanswered = b""

    def data_received(self, data: bytes) -> None:
        *requests, self.unanswered = (self.unanswered + data).split(b"\r\n\r\n")
        if DELAY:
            asyncio.get_running_loop().call_later(
                DELAY, self.transport.write, REPLY * len(requests)
            )
        else:
            self.transport.write(REPLY * len(requests))


async def main() -> None:
    server = await asyncio.get_running_loop().create_server(Responder, HOST, 0, backlog=BACKLOG)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


gc.disable()  # Its pauses would count as the client's.
asyncio.run(main())
