"""What is measured: the known loops, and the variants that only the benchmarks need."""

import importlib
from dataclasses import dataclass

from aioev.cli.loops import KNOWN_LOOPS, LoopChoice, LoopFactory, choose_loop

STOCK = "asyncio"
AIOEV = "aioev"
ACCELERATED = "accelerated"
AIOFASTNET = "aiofastnet"
FLOOR = "floor"
NOT_RIVALS = (STOCK, AIOEV, ACCELERATED, FLOOR)
NAMES = (
    FLOOR,
    STOCK,
    *(n for n in KNOWN_LOOPS if n not in NOT_RIVALS),
    AIOFASTNET,
    AIOEV,
    ACCELERATED,
)


@dataclass(frozen=True)
class Accelerated(LoopChoice):
    def load(self) -> LoopFactory:
        if not importlib.import_module(self.package).accelerate():
            raise RuntimeError("accelerate() replaced nothing")
        return super().load()


@dataclass(frozen=True)
class Aiofastnet(LoopChoice):
    """It replaces a loop's transports and is no loop itself, so it runs on uvloop."""

    def is_installed(self) -> bool:
        return super().is_installed() and choose_loop("uvloop").is_installed()

    def load(self) -> LoopFactory:
        patch = importlib.import_module(self.package).loop_factory
        factory: LoopFactory = patch(choose_loop("uvloop").load())
        return factory


VARIANTS = {
    ACCELERATED: Accelerated(ACCELERATED, KNOWN_LOOPS[AIOEV]),
    AIOFASTNET: Aiofastnet(AIOFASTNET, "aiofastnet:loop_factory"),
    # The C server is a process of its own; the stock loop only starts it and its client.
    FLOOR: LoopChoice(FLOOR, KNOWN_LOOPS[STOCK]),
}


def choose(name: str) -> LoopChoice:
    return VARIANTS.get(name) or choose_loop(name)
