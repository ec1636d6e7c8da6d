"""getaddrinfo(). It skips the executor unless the program has a say in how names are looked up."""

import asyncio
import os
import weakref
from typing import Any

from .. import _core
from .._core import patched
from .private import LoopPart

Query = tuple[object, ...]


class _Resolver:
    """One loop's lookup threads, and the tasks that wait for them."""

    def __init__(self) -> None:
        self._lookups = _core.Lookups()
        self._waiters: dict[int, asyncio.Future[None]] = {}
        _resolvers.add(self)

    async def look_up(self, loop: "Lookup", query: Query) -> Any:
        """Returns None to leave it to asyncio."""
        lookups, waiters = self._lookups, self._waiters
        if (started := lookups.start(*query)) is None:
            return None
        ticket, number, descriptor = started
        del started
        try:
            if not waiters:
                loop._add_reader(descriptor, _wake_finished, lookups, waiters)
            waiters[number] = loop.create_future()
            await waiters[number]
            found = lookups.answer(ticket)
        finally:
            waiters.pop(number, None)
            del ticket  # which withdraws a lookup that has not begun
            if not waiters:
                loop._remove_reader(descriptor)
        return await self.look_up(loop, query) if found is None else found

    def start_afresh(self) -> None:
        """A forked child has none of the threads. Those who lack an answer ask again."""
        waiters = self._waiters
        self._lookups, self._waiters = _core.Lookups(), {}
        for waiter in waiters.values():
            if not waiter.done() and not waiter.get_loop().is_closed():
                waiter.set_result(None)

    def close(self) -> None:
        self._lookups.close()


def _wake_finished(lookups: _core.Lookups, waiters: dict[int, asyncio.Future[None]]) -> None:
    while number := lookups.take_finished():
        waiter = waiters.get(number)
        if waiter is not None and not waiter.done():
            waiter.set_result(None)


def _start_all_afresh() -> None:
    for resolver in _resolvers:
        resolver.start_afresh()


_resolvers = weakref.WeakSet[_Resolver]()
os.register_at_fork(after_in_child=_start_all_afresh)


class Lookup(LoopPart):
    _executor_shutdown_called: bool
    _executor_was_chosen: bool
    _lookups: _Resolver | None

    def set_default_executor(self, executor: Any) -> None:
        super().set_default_executor(executor)
        self._executor_was_chosen = True

    async def getaddrinfo(
        self,
        host: bytes | str | None,
        port: bytes | str | int | None,
        *,
        family: int = 0,
        type: int = 0,
        proto: int = 0,
        flags: int = 0,
    ) -> Any:
        if not (
            patched("LOOKUP")
            or patched("EXECUTOR", self)
            or self.get_debug()
            or self._executor_shutdown_called
            or self.is_closed()
        ):
            query = host, port, family, type, proto, flags
            if found := _core.Lookups.parse(*query):
                await asyncio.sleep(0)  # Every lookup lets other tasks run, and can be cancelled.
                return found
            if not self._executor_was_chosen:
                self._lookups = self._lookups or _Resolver()
                if found := await self._lookups.look_up(self, query):
                    return found
        return await super().getaddrinfo(
            host, port, family=family, type=type, proto=proto, flags=flags
        )
