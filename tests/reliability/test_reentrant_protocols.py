"""Protocols that do something drastic in the middle of each of their callbacks."""

import asyncio
import contextlib
import gc
import itertools
import sys
from contextlib import closing

import pytest
from reliability.links import (
    FLOOD,
    KINDS,
    STREAM,
    TLS_KINDS,
    BufferedParty,
    Party,
    both_lost,
    link,
    open_descriptors,
    run_through_interrupts,
)
from support.errors import fail
from support.sockets import tcp_pair
from support.waiting import turns

pytestmark = [pytest.mark.aioev_only, pytest.mark.time_limit(90)]

WRITER_EVENTS = ["made", "pause", "resume", "lost"]
READER_EVENTS = ["made", "get_buffer", "data", "eof", "lost"]


class Deliberate(Exception):
    pass


def close_the_loop(party):
    with pytest.raises(RuntimeError, match="Cannot close a running event loop"):
        asyncio.get_running_loop().close()


def pause_for_a_turn(party):
    with contextlib.suppress(NotImplementedError):  # the writing end of a pipe
        party.transport.pause_reading()
        asyncio.get_running_loop().call_soon(party.transport.resume_reading)


def look_inside(party):
    for name in ("socket", "peername", "ssl_object", "pipe"):
        repr(party.transport.get_extra_info(name))
    repr(party.transport)


def close_then_write(party):
    party.transport.close()
    if hasattr(party.transport, "write"):
        party.send(10)


HARMLESS = [
    close_the_loop,
    pause_for_a_turn,
    look_inside,
    lambda party: party.transport.set_protocol(party),
    lambda party: gc.collect(),
]
FATAL = [
    lambda party: party.transport.close(),
    lambda party: party.transport.abort(),
    lambda party: (party.transport.close(), party.transport.abort(), party.transport.close()),
    close_then_write,
    lambda party: fail(Deliberate()),
]


def places(kind):
    """Each callback of the writer and of both kinds of reader."""
    yield from (("writer", Party, event) for event in WRITER_EVENTS)
    yield from (("reader", Party, event) for event in READER_EVENTS if event != "get_buffer")
    if kind != "pipe":
        yield from (("reader", BufferedParty, event) for event in ("get_buffer", "data"))


async def flood_with_one_action(kind, tls, place, action):
    """Send a flood and close, with the action done in the first call at that place."""
    side, reader_class, event = place
    writer, reader = Party(), reader_class()
    actor = writer if side == "writer" else reader

    def act_once(party):
        if party.transport:
            del party.hooks[event]
            action(party)

    actor.hooks[event] = act_once
    # start_tls() calls no connection_made(), so link() does, in a task.
    if (kind, event) == ("tls in tls", "made"):
        actor.hooks[event] = lambda party: asyncio.get_running_loop().call_soon(act_once, party)
    try:
        await link(kind, tls, writer, reader)
    except (Deliberate, ConnectionResetError):  # The peer's handshake was still going on.
        assert kind in TLS_KINDS and event == "made"
        await both_lost(actor, actor)
    else:
        writer.flood()
        writer.transport.close()
        await both_lost(writer, reader)
    return writer, reader, event not in actor.hooks


@pytest.mark.parametrize("kind", KINDS)
async def test_harmless_action_in_any_callback_loses_nothing(kind, tls):
    descriptors = open_descriptors()
    for place in places(kind):
        writer, reader, acted = await flood_with_one_action(
            kind, tls, place, lambda party: [action(party) for action in HARMLESS]
        )
        assert acted, place
        assert (len(reader.received), reader.losses) == (writer.sent, [None]), place
    await turns()
    assert open_descriptors() == descriptors


@pytest.mark.parametrize("kind", [*KINDS, "tcp in debug mode"])
async def test_fatal_action_in_any_callback_ends_the_connection_once(kind, tls, loop_errors):
    asyncio.get_running_loop().set_debug(kind.endswith("debug mode"))
    sys.tracebacklimit = 3  # Debug mode is slow with a deep stack.
    descriptors = open_descriptors()
    for place in places(kind):
        for action in FATAL:
            *_, acted = await flood_with_one_action(kind, tls, place, action)
            assert acted, place
    await turns()
    assert open_descriptors() == descriptors
    assert {type(report["exception"]) for report in loop_errors} == {Deliberate}
    loop_errors.clear()


@pytest.mark.parametrize("kind", KINDS)
def test_interrupt_in_any_callback_loses_nothing(kind, tls, new_loop):
    async def exchange(place, interrupt):
        def interrupt_the_loop(party):
            if asyncio.current_task():  # pause_writing(), inside the test's own write()
                asyncio.get_running_loop().call_soon(fail, interrupt)
            else:
                raise interrupt

        async with asyncio.timeout(10):
            writer, reader, _ = await flood_with_one_action(kind, tls, place, interrupt_the_loop)
        assert (len(reader.received), reader.losses) == (writer.sent, [None]), place

    with closing(new_loop()) as loop:
        for place in places(kind):
            for interrupt in (KeyboardInterrupt, SystemExit):
                assert run_through_interrupts(loop, exchange(place, interrupt)) == 1, place


@pytest.mark.parametrize("kind", TLS_KINDS)
def test_interrupt_in_eof_received_during_our_own_shutdown(kind, tls, new_loop):
    async def close_first():
        near, far = await link(kind, tls, Party(eof=lambda _: fail(KeyboardInterrupt)), Party())
        near.transport.close()
        await both_lost(near, far)

    with closing(new_loop()) as loop:
        assert run_through_interrupts(loop, close_first()) == 1


@pytest.mark.parametrize("kind", KINDS)
async def test_protocol_whose_destructor_closes_the_transport(kind, tls):
    class Dying(asyncio.Protocol):
        def __del__(self):
            far.transport.close()

        def data_received(self, data):
            far.data_received(data)
            far.transport.set_protocol(far)  # drops the last reference to this one

    near, far = await link(kind, tls, Party(), Party())
    far.transport.set_protocol(Dying())
    near.send(100)
    await both_lost(near, far)
    assert len(far.received) == 100


@pytest.mark.parametrize("kind", ["tcp", "pipe"])
async def test_list_that_changes_under_writelines(kind, tls):
    near, far = await link(kind, tls, Party(pause=lambda _: parts.clear()), Party())
    parts = [near.take(FLOOD // 20) for _ in range(40)]
    near.transport.writelines(parts)
    near.transport.close()
    await both_lost(near, far)
    assert (parts, len(far.received)) == ([], near.sent)


@pytest.mark.parametrize("kind", ["tcp", "tls", "pipe"])
async def test_iterator_that_aborts_the_transport_under_writelines(kind, tls):
    def parts():
        yield b"never sent"
        near.transport.abort()
        yield b"nor this"

    near, far = await link(kind, tls, Party(), Party())
    near.transport.writelines(parts())
    await both_lost(near, far)


async def test_tls_layered_on_a_layer_that_never_opens(tls):
    loop = asyncio.get_running_loop()
    near, far = await link("tcp", tls, Party(), Party())

    def secure(transport):
        upgrade = loop.start_tls(transport, Party(), tls.client, server_hostname="localhost")
        return loop.create_task(upgrade)

    first = secure(near.transport)
    await turns()
    second = secure(near.transport.get_protocol())
    await turns()
    far.transport.abort()
    for upgrade in (first, second):
        with pytest.raises(ConnectionError):
            await asyncio.wait_for(upgrade, 5)


@pytest.mark.parametrize("kind", ["tcp", "tls"])
async def test_socket_closed_behind_the_transport_never_reaches_its_successor(kind, tls):
    near, far = await link(kind, tls, Party(), Party())
    near.transport.get_extra_info("socket")._sock.close()
    successor, its_peer = tcp_pair()
    with successor, its_peer:
        near.send(10)
        await both_lost(near, far)
        assert isinstance(near.losses[0], OSError)
        for sock in (successor, its_peer):
            with pytest.raises(BlockingIOError):
                sock.recv(1)


async def test_datagram_address_that_aborts_the_endpoint(loop_errors):
    class Port:
        def __index__(self):
            transport.abort()
            return own_address[1]

    party = Party()
    transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(
        lambda: party, local_addr=("127.0.0.1", 0)
    )
    own_address = transport.get_extra_info("sockname")
    transport.sendto(b"x", ("127.0.0.1", Port()))
    await turns()
    assert party.losses == [None]


@pytest.mark.parametrize("ending", ["abort", "close", "peer aborts"])
async def test_connection_that_ends_under_sendfile(ending, tmp_path):
    (tmp_path / "file").write_bytes(STREAM)
    for case in itertools.product([0, FLOOD], [False, True], range(1, 6)):
        await end_under_sendfile(tmp_path / "file", ending, *case)


async def end_under_sendfile(path, ending, written_before, peer_reads, turns_before):
    near, far = await link("unix", None, Party(), Party())
    if not peer_reads:
        far.transport.pause_reading()
    near.send(written_before)
    with open(path, "rb") as file:
        call = asyncio.get_running_loop().sendfile(near.transport, file, near.sent)
        sending, near.sent = asyncio.create_task(call), len(STREAM)
        await turns(turns_before)
        far.transport.abort() if ending == "peer aborts" else getattr(near.transport, ending)()
        far.transport.resume_reading()
        with pytest.raises((OSError, ValueError, asyncio.SendfileNotAvailableError)):
            await asyncio.wait_for(asyncio.shield(sending), 5)
    assert sending.done()
    await both_lost(near, far)
