"""What is measured: the known loops, and the variants that only the benchmarks need."""

import importlib
import os
from dataclasses import dataclass

from aioev.cli.loops import KNOWN_LOOPS, RIVALS, LoopChoice, LoopFactory, choose_loop

STOCK = "asyncio"
AIOEV = "aioev"
BATCHING = "aioev-batching"
ACCELERATED = "accelerated"
MONITORED = "monitored"
UNPACED = "unpaced"
AIOFASTNET = "aiofastnet"
TUNED = "tuned"  # A row's fastest rival, with the collector's first threshold raised by hand.
FLOOR = "floor"
VARIANTS_OF_AIOEV = (BATCHING, ACCELERATED, MONITORED, UNPACED)
OUR_OWN = (FLOOR, STOCK, AIOEV, *VARIANTS_OF_AIOEV)
NOT_RIVALS = (*OUR_OWN, TUNED)
NAMES = (FLOOR, STOCK, *RIVALS, AIOFASTNET, TUNED, AIOEV, *VARIANTS_OF_AIOEV)
# These take part only in the rows that ask for them.
EXTRAS = (FLOOR, AIOFASTNET, TUNED, *VARIANTS_OF_AIOEV)
# Unlike asyncio, these rivals keep what a program writes until the turn ends.
HOLD_WRITES = ("zuvloop",)
RAISED_THRESHOLD = 50_000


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


@dataclass(frozen=True)
class WithVariable(LoopChoice):
    setting: str = ""

    def load(self) -> LoopFactory:
        name, value = self.setting.split("=")
        os.environ[name] = value
        return super().load()


VARIANTS = {
    ACCELERATED: Accelerated(ACCELERATED, KNOWN_LOOPS[AIOEV]),
    MONITORED: WithVariable(MONITORED, KNOWN_LOOPS[AIOEV], setting="AIOEV_MONITOR=0.1"),
    UNPACED: WithVariable(UNPACED, KNOWN_LOOPS[AIOEV], setting="AIOEV_PACE_GC=0"),
    AIOFASTNET: Aiofastnet(AIOFASTNET, "aiofastnet:loop_factory"),
    # The C server is a process of its own; the stock loop only starts it and its client.
    FLOOR: LoopChoice(FLOOR, KNOWN_LOOPS[STOCK]),
}


def choose(name: str) -> LoopChoice:
    return VARIANTS.get(name) or choose_loop(name)


def is_installed(name: str) -> bool:
    return name == TUNED or choose(name).is_installed()
