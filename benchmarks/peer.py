"""The process at the other end of a workload: a load client or a server, driven line by line."""

import asyncio
import os
import subprocess
from typing import Self

from aioev.cli.compare.cpu_clock import own_cpu_seconds

HOST = "127.0.0.1"


class Peer:
    """Uses only `add_reader`, so that a loop without subprocess support can still be measured."""

    def __init__(self, *command: object) -> None:
        self.name = str(command[0])
        self.process = subprocess.Popen(
            [str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.kill()
        self.process.communicate()

    async def reply(self) -> str:
        loop = asyncio.get_running_loop()
        readable = asyncio.Event()
        loop.add_reader(self.output.fileno(), readable.set)
        await readable.wait()
        loop.remove_reader(self.output.fileno())
        os.set_blocking(self.output.fileno(), True)  # libuv makes it non-blocking.
        if line := self.output.readline():
            return line.decode()
        raise RuntimeError(f"{os.path.basename(self.name)} ended: {self.process.wait()}")

    async def ask(self, number: int) -> str:
        os.write(self.input.fileno(), b"%d\n" % number)
        return await self.reply()

    def cpu_time(self) -> float:
        return own_cpu_seconds(self.process.pid)
