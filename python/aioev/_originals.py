"""What each fast path bypasses, and whether that is still as CPython wrote it.

The extension reads this table at import, and from then on watches the names in it.
"""

import _socket
import asyncio
import binascii
import os
import socket
import sys
import time
from asyncio import events, futures, sslproto, tasks
from types import BuiltinFunctionType, CodeType, FunctionType, MethodDescriptorType, ModuleType

# gevent, PySocks and test tools rebind the name `socket.socket`.
PlainSocket = next(
    kind for kind in _socket.socket.__subclasses__() if kind.__module__ == socket.__name__
)

_Loop = asyncio.SelectorEventLoop
_ssl = vars(sslproto)["ssl"]

# For each name of FAST_PATHS in src/cpython/patched.h: classes and modules, with their attributes.
BYPASSED: dict[str, dict[object, str]] = {
    "CALL_SOON": {_Loop: "call_soon"},
    "CALL_SOON_THREADSAFE": {_Loop: "call_soon_threadsafe"},
    "CALL_AT": {_Loop: "call_at"},
    "CALL_LATER": {_Loop: "call_later"},
    "NEW_HANDLE": {_Loop: "_call_soon", events: "Handle", asyncio.Handle: "__init__"},
    "NEW_TIMER": {events: "TimerHandle", asyncio.TimerHandle: "__init__"},
    "RUN_HANDLE": {asyncio.Handle: "_run", asyncio.TimerHandle: "_run"},
    "RUN_ONCE": {_Loop: "_run_once"},
    "TIME": {_Loop: "time"},
    "CLOCK": {time: "monotonic", asyncio.base_events: "time"},
    "GET_DEBUG": {_Loop: "get_debug"},
    "CREATE_FUTURE": {_Loop: "create_future", futures: "Future"},
    "CREATE_TASK": {_Loop: "create_task", tasks: "Task"},
    "WATCH": {_Loop: "add_reader add_writer remove_reader remove_writer"},
    "STREAM_READER": {
        asyncio.StreamReaderProtocol: "data_received _stream_reader",
        asyncio.StreamReader: "feed_data _wakeup_waiter",
    },
    "EXTRA_INFO": {asyncio.Transport: "get_extra_info"},
    "RECEIVE": {PlainSocket: "recv recv_into recvfrom"},
    "SEND": {PlainSocket: "send sendmsg sendto"},
    "ACCEPT": {
        PlainSocket: "accept _accept __init__ setblocking close",
        _Loop: "_accept_connection _accept_connection2",
    },
    "SOCKET_SETUP": {PlainSocket: "getsockname getpeername setsockopt"},
    "CONNECT": {PlainSocket: "connect", _Loop: "_ensure_resolved"},
    "PIPE": {os: "read write"},
    "SENDFILE": {os: "sendfile", _Loop: "sock_sendfile _sock_sendfile_native"},
    "TLS_RECORDS": {_ssl.SSLObject: "read write"} if _ssl else {},
    "LOOKUP": {
        socket: "getaddrinfo",
        _socket: "getaddrinfo",
        asyncio.base_events: "socket",
        _Loop: "getaddrinfo",
    },
    "EXECUTOR": {_Loop: "run_in_executor"},
    "SOCKET_CALLS": {
        _Loop: "sock_recv sock_recv_into sock_recvfrom sock_recvfrom_into sock_sendall"
        " sock_sendto sock_connect sock_accept"
    },
    "START_TLS": {_Loop: "start_tls"},
}

# The C repeats what these functions do, so it must notice when a release changes them.
# Each has a checksum for every Python, with and without -O.
KNOWN_LOGIC: dict[str, set[int]] = {
    "StreamReader._wakeup_waiter": {
        0x6FE0ED81, 0x016D3BDD, 0x9F9432E3, 0xC765B511, 0x143D2F31,
        0xCC003D27, 0xD0681230, 0xD29BC9E4, 0xDA70A5C4, 0xF292C0D1,
    },
    "StreamReader.feed_data": {
        0x47993D94, 0x4F914A92, 0x5DCE7698, 0x61755339, 0x679A8AFC,
        0x016060AD, 0xBD97B066, 0xD85D337D, 0x0235CF4E, 0x307A5B4D,
    },
    "StreamReaderProtocol._stream_reader": {
        0x85334E98, 0x94725AC3, 0x125E71CE, 0xC3727A9F, 0xFA3F1999,
    },
    "StreamReaderProtocol.data_received": {
        0x7C666A10, 0x0D7E63DE, 0xC0BD4FE2, 0xC1482D59, 0xDC0BA54D,
    },
    "socket.__init__": {0xC2396833, 0x78A59762, 0x812D8273, 0x92F9FABF, 0xE5E4508A},
}  # fmt: skip

# What this Python does differently from those that aioev knows. The first loop warns of it.
surprises: list[str] = []


class UnexpectedPython(ImportError):
    """The extension cannot work at all with this Python's private parts."""


def checksum(code: CodeType) -> int:
    """It ignores comments and line numbers, and the wording of docstrings and messages."""
    constants = [str if isinstance(each, str) else each for each in code.co_consts]
    return binascii.crc32(code.co_code + repr((code.co_names, constants)).encode())


def _is_own_function(function: FunctionType, owner: object, name: str) -> bool:
    """Wrappers copy a function's names, and some tracers swap its code."""
    qualified = name
    if isinstance(owner, type):
        home = next(base for base in owner.__mro__ if name in vars(base))
        owner, qualified = sys.modules.get(home.__module__), f"{home.__qualname__}.{name}"
    code = function.__code__
    if (
        function.__globals__ is not getattr(owner, "__dict__", None)
        or code.co_qualname != qualified
    ):
        return False
    if qualified in KNOWN_LOGIC and checksum(code) not in KNOWN_LOGIC[qualified]:
        surprises.append(qualified)
        return False
    return name != "create_task" or "_task_factory" in code.co_names


def _is_original(value: object, owner: object, name: str) -> bool:
    if isinstance(value, property):
        value = value.fget
    if type(value) is FunctionType:
        return _is_own_function(value, owner, name)
    if isinstance(value, ModuleType):
        return value is sys.modules.get(name)
    if isinstance(value, type):
        return value.__name__ == name and value.__module__ in ("_asyncio", "asyncio.events")
    # A proxy lies about all but its type.
    is_in_c = type(value) in (BuiltinFunctionType, MethodDescriptorType)
    return is_in_c and getattr(value, "__name__", None) == name


def originals(path: str) -> list[tuple[object, str, object]]:
    """Each owner and name that `path` bypasses, with its value; None if that is no original."""
    found = []
    for owner, names in BYPASSED[path].items():
        spaces = [vars(each) for each in getattr(owner, "__mro__", [owner])]
        for name in names.split():
            value = next((space[name] for space in spaces if name in space), None)
            if value is None:
                surprises.append(name)
            original = value if _is_original(value, owner, name) else None
            found.append((owner, sys.intern(name), original))
    return found
