"""Where CPython is not as aioev knows it, the same happens more slowly, with one warning."""

import inspect
import subprocess
import sys

import pytest
from support.versions import since

PROGRAM = """
import aioev

async def main():
    near, far = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=near)
    with far:
        asyncio.get_running_loop().call_soon(far.send, b"quiet")
        print(await reader.read(9))
    writer.close()

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for _ in range(2):
        aioev.run(main())
print(aioev.is_native, *(each.message for each in caught), sep="\\n")
"""


def run_after(source, *options):
    """What the program read on its two loops, and the warnings."""
    source = f"import asyncio, inspect, socket, warnings\n{inspect.cleandoc(source)}{PROGRAM}"
    command = [sys.executable, *options, "-c", source]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stderr == ""
    first, second, is_native, *warnings = result.stdout.splitlines()
    assert (first, is_native) == (second, "True")
    return first, warnings


def test_changed_logic_of_the_stream_reader_is_followed():
    read, (warning,) = run_after("""
        source = inspect.getsource(asyncio.StreamReader.feed_data)
        source = source.replace("extend(data)", "extend(data.upper())")
        exec("class StreamReader:\\n" + source, vars(asyncio.streams), changed := {})
        asyncio.StreamReader.feed_data = changed["StreamReader"].feed_data
    """)
    assert read == "b'QUIET'"
    assert "StreamReader.feed_data" in warning


def test_a_bypassed_name_may_be_missing():
    read, (warning,) = run_after(
        "del asyncio.BaseEventLoop.start_tls, asyncio.AbstractEventLoop.start_tls"
    )
    assert read == "b'quiet'"
    assert "start_tls" in warning


def test_a_tracer_that_swapped_code_earlier_is_no_surprise():
    assert run_after(
        """
        def traced(self, data):
            return "original"(self, data.upper())

        function, code = asyncio.StreamReader.feed_data, traced.__code__
        original = type(function)(function.__code__, function.__globals__)
        constants = tuple(original if each == "original" else each for each in code.co_consts)
        function.__code__ = code.replace(co_consts=constants, co_qualname=function.__qualname__)
    """,
        "-W",
        "ignore::SyntaxWarning",
    ) == ("b'QUIET'", [])


@pytest.mark.parametrize("option", ["-O", "-OO"])
def test_optimised_code_is_known(option):
    assert run_after("", option) == ("b'quiet'", [])


@since(3, 12)
def test_patches_are_noticed_when_no_watcher_is_free():
    assert run_after("""
        import ctypes
        callback = ctypes.PYFUNCTYPE(ctypes.c_int)(int)
        try:
            while True:
                ctypes.pythonapi.PyDict_AddWatcher(callback)
        except RuntimeError:
            pass
        import aioev
        feed = asyncio.StreamReader.feed_data
        asyncio.StreamReader.feed_data = lambda self, data: feed(self, data.upper())
    """) == ("b'QUIET'", [])
