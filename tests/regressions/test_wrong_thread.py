"""Debug mode is how people find the thread that touches a transport."""

import asyncio

import pytest
from support.protocols import Recorder, connect


async def test_closing_a_transport_from_another_thread_is_refused_in_debug_mode():
    asyncio.get_running_loop().set_debug(True)
    ours, _ = await connect(Recorder(), Recorder())
    with pytest.raises(RuntimeError, match="Non-thread-safe operation"):
        await asyncio.to_thread(ours.transport.close)
