"""A protocol's callback may run the loop again, and its own connection goes on meanwhile."""

import asyncio
import sys
import warnings

import nest_asyncio2
import pytest
from support.protocols import Echo, Recorder, assert_same, connect, noise
from support.waiting import turns, until

pytestmark = pytest.mark.batching_too

# From 3.15, a stock connection's callbacks share a context, so each waits for the one that nests.
needs_other_callbacks = pytest.mark.aioev_only if sys.version_info >= (3, 15) else lambda test: test


def run_nested(coroutine):
    warnings.simplefilter("ignore", DeprecationWarning)  # It uses policies.
    nest_asyncio2.apply()
    return asyncio.get_running_loop().run_until_complete(coroutine)


@needs_other_callbacks
async def test_connection_made_waits_for_an_answer():
    def greet(protocol):
        protocol.transport.write(b"hello")
        run_nested(until(lambda: protocol.data))
        protocol.transport.close()

    ours, _ = await connect(Recorder(made=greet), Echo())
    assert (await ours.ending(), ours.data) == (None, b"hello")


@needs_other_callbacks
async def test_read_callback_waits_until_its_reply_is_sent_and_the_connection_lost(recorder):
    def reply(protocol):
        protocol.transport.write(sent)
        protocol.transport.close()
        returned.append(run_nested(until(protocol.lost.done)))

    sent, returned = noise(1_000_000), []
    ours, peer = await connect(recorder(data=reply), recorder())
    peer.transport.write(b"request")
    await until(lambda: returned)
    assert (await ours.ending(), await peer.ending()) == (None, None)
    assert_same(peer.data, sent)


async def test_tls_records_survive_the_reads_of_another_connection(tls):
    def wait_for_the_other(protocol):
        if protocol.events.count("data") == 1:
            other.transport.write(bytes(50_000))
            run_nested(until(lambda: len(other.data) == 50_000))

    other, _ = await connect(Recorder(), Echo(), "tls", tls)
    ours, peer = await connect(Recorder(data=wait_for_the_other), Recorder(), "tls", tls)
    await turns()
    peer.transport.write(sent := noise(100_000))
    peer.transport.close()
    await ours.ending()
    assert_same(ours.data, sent)
