"""An echo server. As a program, it prints its port and serves until its input ends."""

import asyncio
import sys

import aioev

HOST = "127.0.0.1"


class Echo(asyncio.Protocol):
    """Stops reading while it cannot write."""

    def __init__(self, served):
        self.served = served

    def connection_made(self, transport):
        self.transport = transport
        self.served.add(self)

    def data_received(self, data):
        if not self.transport.is_closing():
            self.transport.write(data)

    def pause_writing(self):
        self.transport.pause_reading()

    def resume_writing(self):
        self.transport.resume_reading()

    def connection_lost(self, error):
        self.served.remove(self)  # A second call would raise.


async def main():
    server = await asyncio.get_running_loop().create_server(lambda: Echo(set()), HOST)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    server.close()


if __name__ == "__main__":
    aioev.run(main())
