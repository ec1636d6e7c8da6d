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
import warnings
from asyncio import events, futures, selector_events, sslproto, tasks, transports, unix_events
from types import BuiltinFunctionType, CodeType, FunctionType, MethodDescriptorType, ModuleType
from typing import Any, NamedTuple

from ._known_logic import KNOWN_LOGIC

# gevent, PySocks and test tools rebind the name `socket.socket`.
PlainSocket = next(
    kind for kind in _socket.socket.__subclasses__() if kind.__module__ == socket.__name__
)

_Loop = asyncio.SelectorEventLoop
_ssl = vars(sslproto)["ssl"]


def _is_method(name: str, value: object) -> bool:
    is_special = name.startswith("__") and name != "__init__"
    return callable(value) and not is_special and not isinstance(value, type | staticmethod)


def _whole_classes(module: ModuleType, names: str) -> dict[object, str]:
    """Rows for all the methods of classes that C replaces as a whole."""
    return {
        kind: " ".join(name for name, value in vars(kind).items() if _is_method(name, value))
        for kind in map(vars(module).get, names.split())
        if isinstance(kind, type)
    }


# For each name of FAST_PATHS in src/cpython/patched.h: classes and modules, with their attributes.
BYPASSED: dict[str, dict[object, str]] = {
    "CALL_SOON": {_Loop: "call_soon"},
    "CALL_SOON_THREADSAFE": {_Loop: "call_soon_threadsafe"},
    "CALL_AT": {_Loop: "call_at"},
    "CALL_LATER": {_Loop: "call_later"},
    "NEW_HANDLE": {
        _Loop: "_call_soon _check_closed",
        events: "Handle",
        asyncio.Handle: "__init__ cancel cancelled",
    },
    "NEW_TIMER": {
        _Loop: "_check_closed _timer_handle_cancelled",
        events: "TimerHandle",
        asyncio.TimerHandle: "__init__ cancel cancelled when",
    },
    "WAKE": {_Loop: "_write_to_self"},
    "RUN_HANDLE": {asyncio.Handle: "_run", asyncio.TimerHandle: "_run"},
    "RUN_ONCE": {_Loop: "_run_once"},
    "RUN_FOREVER": {_Loop: "run_forever"},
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
        PlainSocket: "accept _accept __init__ setblocking",
        _Loop: "_accept_connection _accept_connection2",
    },
    "SOCKET_SETUP": {PlainSocket: "getsockname getpeername setsockopt close _real_close"},
    "TRANSPORT": {
        selector_events: "_SelectorSocketTransport _SelectorDatagramTransport",
        **_whole_classes(
            selector_events,
            "_SelectorTransport _SelectorSocketTransport _SelectorDatagramTransport",
        ),
        **_whole_classes(transports, "_FlowControlMixin"),
        selector_events.BaseSelectorEventLoop: "_make_socket_transport _make_datagram_transport"
        " _start_serving",
        asyncio.base_events: "_set_nodelay",
    },
    "PIPE_TRANSPORT": {
        unix_events: "_UnixReadPipeTransport _UnixWritePipeTransport",
        **_whole_classes(unix_events, "_UnixReadPipeTransport _UnixWritePipeTransport"),
        **_whole_classes(transports, "_FlowControlMixin"),
        _Loop: "_make_read_pipe_transport _make_write_pipe_transport",
    },
    "CONNECT": {PlainSocket: "connect", _Loop: "_ensure_resolved"},
    "NEW_SOCKET": {
        asyncio.base_events: "socket",
        socket: "socket",
        PlainSocket: "__init__ setblocking",
        _Loop: "_connect_sock",
    },
    "PIPE": {os: "read write"},
    "SENDFILE": {
        os: "sendfile",
        _Loop: "sock_sendfile _sock_sendfile_native _check_sendfile_params",
    },
    "SENDFILE_HOOK": {_Loop: "_sendfile_native"},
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
        " sock_connect sock_accept",
        asyncio.base_events: "_check_ssl_socket",
    },
    "TLS_LAYER": {
        **_whole_classes(sslproto, "SSLProtocol _SSLProtocolTransport"),
        sslproto: "SSLProtocol _SSLProtocolTransport _create_transport_context",
        _Loop: "_make_ssl_transport",
    },
    "CHILD": {asyncio.unix_events: "_UnixSubprocessTransport", _Loop: "_make_subprocess_transport"},
    "START_TLS": {_Loop: "start_tls"},
}

# The C repeats what these functions do, so it must notice when a release changes one.
COPIED = {
    "BaseEventLoop._connect_sock",
    "StreamReader._wakeup_waiter",
    "StreamReader.feed_data",
    "StreamReaderProtocol._stream_reader",
    "StreamReaderProtocol.data_received",
    "socket.__init__",
}

# What this Python does differently from those that aioev knows, for warn_of_surprises().
surprises: list[str] = []
_reported: set[str] = set()

NOT_ORIGINAL = object()


class UnexpectedPython(ImportError):
    """The extension cannot work at all with this Python's private parts."""


class Row(NamedTuple):
    owner: type | dict[str, Any]  # a class, or a module's namespace
    name: str
    original: object
    stand_in: object  # what else counts as the original


def warn_of_surprises() -> None:
    """Give one warning for all that no earlier call has named."""
    if news := sorted(set(surprises) - _reported):
        _reported.update(news)
        warnings.warn(
            f"aioev does not know this Python's version of {', '.join(news)}, and leaves that"
            " work to slower code. A newer aioev may know it.",
            RuntimeWarning,
            stacklevel=3,
        )


def _describe(constant: object) -> object:
    if isinstance(constant, CodeType):
        constants = [_describe(each) for each in constant.co_consts]
        return constant.co_code, constant.co_names, constants
    return str if isinstance(constant, str) else constant


def checksum(code: CodeType) -> int:
    """It needs no source, and ignores comments and the wording of docstrings and messages."""
    return binascii.crc32(repr((code.co_qualname, _describe(code))).encode())


def _is_own_function(function: FunctionType, owner: object, name: str) -> bool:
    """Wrappers copy a function's names, and tracers swap its code for some that holds their own."""
    if isinstance(owner, type):
        home = next(base for base in owner.__mro__ if name in vars(base))
        owner, name = sys.modules.get(home.__module__), f"{home.__qualname__}.{name}"
    code = function.__code__
    return (
        function.__globals__ is getattr(owner, "__dict__", None)
        and code.co_qualname == name
        and not any(map(callable, code.co_consts))
    )


def _is_original(value: object, owner: object, name: str) -> bool:
    if type(value) is FunctionType:
        return _is_own_function(value, owner, name)
    if type(value) is ModuleType:
        return value is sys.modules.get(name)
    if isinstance(value, type):
        # nest_asyncio puts asyncio's own Python versions of Future and Task in their place.
        home = "_asyncio" if name in ("Future", "Task") else getattr(owner, "__name__", None)
        return (value.__module__, value.__name__) == (home, name)
    # A proxy lies about all but its type.
    is_in_c = type(value) in (BuiltinFunctionType, MethodDescriptorType)
    return is_in_c and getattr(value, "__name__", None) == name


def _find_original(owner: object, name: str, copies_all: bool) -> object:
    if not isinstance(owner, type | ModuleType):  # a mock has taken the place of the whole class
        return NOT_ORIGINAL
    spaces = [vars(each) for each in (owner.__mro__ if isinstance(owner, type) else [owner])]
    values = [space[name] for space in spaces if name in space]
    if not values:
        surprises.append(f"{owner.__name__}.{name}")
        return NOT_ORIGINAL
    function = values[0].fget if type(values[0]) is property else values[0]
    if not _is_original(function, owner, name):
        return NOT_ORIGINAL
    code = function.__code__ if type(function) is FunctionType else None
    if code and (copies_all or code.co_qualname in COPIED) and checksum(code) not in KNOWN_LOGIC:
        surprises.append(code.co_qualname)
        return NOT_ORIGINAL
    return values[0]


def find_originals(table: dict[object, str], copies_all: bool) -> tuple[Row, ...]:
    rows = []
    for owner, names in table.items():
        where = owner if isinstance(owner, type) else getattr(owner, "__dict__", {})
        for name in names.split():
            original = _find_original(owner, name, copies_all)
            rows.append(Row(where, sys.intern(name), original, original))
    return tuple(rows)


def originals(path: str) -> tuple[Row, ...]:
    return find_originals(BYPASSED[path], copies_all=False)
