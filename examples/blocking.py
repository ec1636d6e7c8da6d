"""A blocking call makes a heartbeat late.

aioev profile examples/blocking.py
"""

import asyncio
import time


def save_report() -> None:
    time.sleep(0.2)  # Stands for a synchronous database driver.


async def reporter() -> None:
    for _ in range(3):
        await asyncio.sleep(0.1)
        save_report()  # The cure: await asyncio.to_thread(save_report)


async def heartbeat() -> None:
    for _ in range(40):
        await asyncio.sleep(0.01)


async def main() -> None:
    await asyncio.gather(reporter(), heartbeat())


if __name__ == "__main__":
    asyncio.run(main())
