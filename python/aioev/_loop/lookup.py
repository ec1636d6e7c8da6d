"""getaddrinfo(). It skips the executor unless the program has a say in how names are looked up."""

import _socket
import asyncio
import socket
from types import BuiltinFunctionType
from typing import Any

from .. import _core
from .private import LoopPart, StockLoop, base_events


def _code_of(function: Any) -> object:
    return getattr(function, "__code__", None)


def _own_code(function: Any, module: Any) -> object:
    """Its code if the module defined it, and otherwise an object that equals no other."""
    is_own = getattr(function, "__globals__", None) is vars(module)
    return _code_of(function) if is_own else object()


_GETADDRINFO = _own_code(socket.getaddrinfo, socket)
_RUN_IN_EXECUTOR = _own_code(StockLoop.run_in_executor, base_events)


class Lookup(LoopPart):
    _executor_shutdown_called: bool
    _executor_was_chosen: bool
    _lookups: _core.Lookups | None
    _lookup_waiters: dict[int, asyncio.Future[None]]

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
        if (
            base_events.socket is socket
            and _code_of(socket.getaddrinfo) is _GETADDRINFO
            and _socket.getaddrinfo.__class__ is BuiltinFunctionType
            and not self.get_debug()
        ):
            query = host, port, family, type, proto, flags
            if found := _core.Lookups.parse(*query) or await self._look_up(query):
                return found
        return await super().getaddrinfo(
            host, port, family=family, type=type, proto=proto, flags=flags
        )

    async def _look_up(self, query: tuple[object, ...]) -> Any:
        """Returns None to leave it to asyncio."""
        if (
            self._executor_was_chosen
            or self._executor_shutdown_called
            or self.is_closed()
            or _code_of(self.run_in_executor) is not _RUN_IN_EXECUTOR
        ):
            return None
        if self._lookups is None:
            self._lookups, self._lookup_waiters = _core.Lookups(), {}
        if (started := self._lookups.start(*query)) is None:
            return None
        ticket, number, descriptor = started
        del started
        waiters = self._lookup_waiters
        try:
            if not waiters:
                self._add_reader(descriptor, self._finish_lookups, self._lookups)
            waiters[number] = self.create_future()
            await waiters[number]
            return self._lookups.answer(ticket)
        finally:
            waiters.pop(number, None)
            del ticket  # which withdraws a lookup that has not begun
            if not waiters:
                self._remove_reader(descriptor)

    def _finish_lookups(self, lookups: _core.Lookups) -> None:
        while number := lookups.take_finished():
            waiter = self._lookup_waiters.get(number)
            if waiter is not None and not waiter.done():
                waiter.set_result(None)
