"""A key-value server and its clients in one process, using only the standard library.

aioev compare examples/key_value.py
"""

import asyncio

CLIENTS = 50
ROUNDS = 400
KEYS_PER_REQUEST = 4

store: dict[bytes, bytes] = {}


async def look_up(key: bytes) -> bytes:
    await asyncio.sleep(0)  # Stands for a cache or a database.
    return store.get(key, b"-")


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    async for line in reader:
        command, *words = line.split()
        if command == b"SET":
            store[words[0]] = words[1]
            writer.write(b"OK\n")
        else:
            lookups = [asyncio.create_task(look_up(key)) for key in words]
            writer.write(b" ".join([await lookup for lookup in lookups]) + b"\n")
        await writer.drain()
    writer.close()


async def client(port: int, number: int) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def ask(*words: bytes) -> list[bytes]:
        writer.write(b" ".join(words) + b"\n")
        return (await reader.readline()).split()

    key = b"key%d" % number
    for round_number in range(ROUNDS):
        value = b"%d" % round_number
        await ask(b"SET", key, value)
        values = await ask(b"GET", *[key] * KEYS_PER_REQUEST)
        if values != [value] * KEYS_PER_REQUEST:
            raise RuntimeError(f"wrong reply: {values}")
    writer.close()
    await writer.wait_closed()


async def main() -> None:
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        await asyncio.gather(*(client(port, number) for number in range(CLIENTS)))
    print(f"{CLIENTS * ROUNDS * 2:,} requests answered")


if __name__ == "__main__":
    asyncio.run(main())
