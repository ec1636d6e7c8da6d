"""The loop's less travelled interfaces: threads, name lookup, processes, pipes and files."""

import asyncio
import contextlib
import functools
import os
import socket
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor

from benchmarks.job import Job, concurrently
from benchmarks.peer import HOST
from benchmarks.workloads.echo import connected, floor, serving
from benchmarks.workloads.tasks import one

MESSAGE = b"x" * 899 + b"\n"
FILE_CONTENT = bytes(range(256)) * 256
IDLE_CONNECTIONS = 4000
# Sockets in TIME_WAIT would use up the ports.
RESET_ON_CLOSE = (socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


@concurrently
async def to_thread(steps: int) -> int:
    return sum([await asyncio.to_thread(abs, -1) for _ in range(steps)])


async def from_thread(job: Job) -> None:
    loop = asyncio.get_running_loop()

    def submit(width: int, steps: int) -> int:
        done = 0
        for _ in range(steps):
            futures = [asyncio.run_coroutine_threadsafe(one(), loop) for _ in range(width)]
            done += sum([future.result() for future in futures])
        return done

    with ThreadPoolExecutor(1) as thread:
        await job.measure(lambda width, steps: loop.run_in_executor(thread, submit, width, steps))


async def getaddrinfo(job: Job, host: str) -> None:
    async def look_up(steps: int) -> int:
        done = 0
        for _ in range(steps):
            found = await loop.getaddrinfo(host, 80, family=socket.AF_INET, type=socket.SOCK_STREAM)
            done += found[0][4] == (HOST, 80)
        return done

    loop = asyncio.get_running_loop()
    await concurrently(look_up)(job)


async def connect(job: Job) -> None:
    async def dial(steps: int) -> int:
        done = 0
        for _ in range(steps):
            reader, writer = await asyncio.open_connection(HOST, port)
            writer.get_extra_info("socket").setsockopt(*RESET_ON_CLOSE)
            writer.write(MESSAGE)
            done += await reader.readline() == MESSAGE
            writer.close()
            await writer.wait_closed()
        return done

    async with floor("tcp") as (_, port):
        await concurrently(dial)(job)


@concurrently
async def run_subprocess(steps: int) -> int:
    pipe = asyncio.subprocess.PIPE
    done = 0
    for _ in range(steps):
        child = await asyncio.create_subprocess_exec("/bin/cat", stdin=pipe, stdout=pipe)
        output, _ = await child.communicate(MESSAGE)
        done += output == MESSAGE and child.returncode == 0
    return done


async def open_pipe(
    stack: contextlib.ExitStack,
) -> tuple[asyncio.StreamReader, asyncio.WriteTransport]:
    loop = asyncio.get_running_loop()
    read_end, write_end = os.pipe()
    reader = asyncio.StreamReader()
    protocol = functools.partial(asyncio.StreamReaderProtocol, reader)
    incoming, _ = await loop.connect_read_pipe(protocol, os.fdopen(read_end, "rb", 0))
    outgoing, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(write_end, "wb", 0))
    stack.callback(incoming.close)
    stack.callback(outgoing.close)
    return reader, outgoing


async def pipes(job: Job) -> None:
    async def exchange(steps: int) -> int:
        reader, outgoing = pipe = idle.pop()
        done = 0
        for _ in range(steps):
            outgoing.write(MESSAGE)
            done += await reader.readline() == MESSAGE
        idle.append(pipe)
        return done

    with contextlib.ExitStack() as stack:
        idle = [await open_pipe(stack) for _ in range(job.width)]
        await concurrently(exchange)(job)


async def sendfile(job: Job) -> None:
    loop = asyncio.get_running_loop()

    async def exchange(steps: int) -> int:
        reader, writer = connection = idle.pop()
        done = 0
        with open(source.name, "rb") as file:
            for _ in range(steps):
                file.seek(0)
                await loop.sendfile(writer.transport, file)
                done += await reader.readexactly(len(FILE_CONTENT)) == FILE_CONTENT
        idle.append(connection)
        return done

    async with floor("tcp") as (_, port):
        with tempfile.NamedTemporaryFile(buffering=0) as source:
            source.write(FILE_CONTENT)
            idle = [await asyncio.open_connection(HOST, port) for _ in range(job.width)]
            await concurrently(exchange)(job)
        for _, writer in idle:
            writer.close()


async def close_duplicated(job: Job) -> None:
    """A duplicate, such as a forked child has, keeps a closed socket in the kernel's poll set."""

    async def use_and_close(width: int, steps: int) -> int:
        done = 0
        for _ in range(steps):
            ours, theirs = socket.socketpair()
            with theirs, ours.dup():
                with ours:
                    ours.setblocking(False)
                    loop.call_soon(theirs.send, b"1")
                    done += await loop.sock_recv(ours, 1) == b"1"
                theirs.send(b"2")
                for _ in range(3):
                    await asyncio.sleep(0)
        return done

    loop = asyncio.get_running_loop()
    async with serving("protocol", "tcp") as port, connected("tcp", port, IDLE_CONNECTIONS, 1):
        await job.measure(use_and_close)
