"""What every stream transport promises its protocol, over TCP, Unix sockets and TLS."""

import array
import asyncio
import gc
import socket
import weakref

import pytest
from support.errors import fail, take_only
from support.protocols import CHUNK, BufferedRecorder, Echo, Recorder, assert_same, noise
from support.waiting import turns, until

pytestmark = pytest.mark.batching_too

ENDINGS = pytest.mark.parametrize("ending", ["close", "abort"])


def lost_twice(when):
    reason = "ending inside resume_writing loses the connection twice"
    return pytest.mark.stock_bug(reason, good_from="3.14.8", when=when)


def calling(method):
    """A hook that calls this method of the protocol's transport."""
    return lambda protocol: getattr(protocol.transport, method)()


def raising(error):
    return lambda _: fail(error)


async def test_exchange_and_close(connect, recorder):
    ours, peer = await connect(recorder(), recorder())
    assert ours.events == peer.events == ["made"]
    assert isinstance(ours.transport, asyncio.Transport)
    assert ours.transport.get_protocol() is ours
    assert ours.transport.write(b"ping") is None
    await until(lambda: peer.data == b"ping")
    peer.transport.write(b"pong")
    await until(lambda: ours.data == b"pong")
    assert ours.transport.is_closing() is False
    ours.transport.close()
    assert (ours.transport.is_closing(), ours.lost.done()) == (True, False)
    assert (await ours.ending(), await peer.ending()) == (None, None)
    assert peer.events == ["made", "data", "eof", "lost"]


async def test_large_writes_cross_in_both_directions(connect, recorder):
    ours, peer = await connect(recorder(), recorder())
    out, back = noise(1_500_001), noise(1_200_003)
    ours.transport.write(out)
    peer.transport.write(back)
    await until(lambda: len(peer.data) >= len(out) and len(ours.data) >= len(back))
    assert_same(peer.data, out)
    assert_same(ours.data, back)
    assert ours.transport.get_write_buffer_size() == 0


async def test_writes_of_every_size_and_type_keep_their_order(connect, recorder):
    ours, _ = await connect(recorder(), Echo())
    sizes = [0, 1, 100, 16383, 16384, 16385, 65536, 3, 262145, 0, 7, 500_000, 1]
    pieces = [make(noise(size)) for size in sizes for make in (bytes, bytearray, memoryview)]
    for piece in pieces[:20]:
        ours.transport.write(piece)
    ours.transport.writelines([])
    ours.transport.writelines(pieces[20:30])
    ours.transport.writelines(iter(pieces[30:]))
    sent = b"".join(pieces)
    await until(lambda: len(ours.data) >= len(sent))
    assert_same(ours.data, sent)


@pytest.mark.stock_bug(
    "it counts the items of a view, not its bytes", when=lambda kind: "tls" not in kind
)
async def test_view_of_wide_items_is_sent_whole(connect):
    ours, peer = await connect(Recorder(), Recorder())
    numbers = array.array("q", range(200_000))
    ours.transport.write(memoryview(numbers))
    ours.transport.close()
    await peer.ending()
    assert_same(peer.data, numbers.tobytes())


@pytest.mark.aioev_only
async def test_mutable_buffer_may_be_reused_even_if_it_was_queued(connect):
    ours, peer = await connect(Recorder(), Recorder())
    sent, scratch = noise(2_000_000), bytearray()
    for start in range(0, len(sent), 200_000):
        scratch[:] = sent[start : start + 100_000]
        ours.transport.write(scratch)
        scratch[:] = sent[start + 100_000 : start + 200_000]
        ours.transport.writelines([memoryview(scratch)])
    scratch.clear()
    ours.transport.close()
    await peer.ending()
    assert_same(peer.data, sent)


async def test_only_bytes_can_be_written(connect):
    ours, peer = await connect(Recorder(), Recorder())
    for wrong in ("text", None, 7, [b"x"]):
        with pytest.raises(TypeError):
            ours.transport.write(wrong)
    with pytest.raises(TypeError):
        ours.transport.writelines(7)
    ours.transport.write(b"still open")
    await until(lambda: peer.data == b"still open")


async def test_extra_info(connect, kind):
    ours, peer = await connect(Recorder(), Recorder())
    info = ours.transport.get_extra_info
    sock = info("socket")
    assert sock.family == (socket.AF_UNIX if kind == "unix" else socket.AF_INET)
    assert (sock.type, sock.gettimeout()) == (socket.SOCK_STREAM, 0)
    assert info("sockname") == sock.getsockname() == peer.transport.get_extra_info("peername")
    assert info("peername") == sock.getpeername()
    assert (info("unknown"), info("unknown", 1), info(name="unknown", default=2)) == (None, 1, 2)
    for name in ("sslcontext", "ssl_object", "cipher", "peercert"):
        assert (info(name) is not None) == (kind == "tls")
    ours.transport.abort()
    await ours.ending()
    assert sock.fileno() == -1


async def test_half_close(connect, kind, recorder):
    ours, peer = await connect(recorder(), recorder(eof=lambda _: kind != "tls"))
    assert ours.transport.can_write_eof() is (kind != "tls")
    if kind == "tls":
        with pytest.raises(NotImplementedError):
            ours.transport.write_eof()
        return
    ours.transport.write(request := noise(1_000_000))
    ours.transport.write_eof()
    ours.transport.write_eof()
    with pytest.raises(RuntimeError, match=r"Cannot call write\(\) after write_eof\(\)"):
        ours.transport.write(b"more")
    await until(lambda: "eof" in peer.events)
    assert_same(peer.data, request)
    await turns()
    peer.transport.write(b"reply")
    peer.transport.close()
    assert (await ours.ending(), await peer.ending(), ours.data) == (None, None, b"reply")


async def test_close_sends_what_is_queued_first(connect, recorder):
    ours, peer = await connect(Recorder(), recorder())
    sent = ours.write_until_paused()
    ours.transport.close()
    assert (await ours.ending(), await peer.ending()) == (None, None)
    assert_same(peer.data, sent)


async def test_abort_drops_what_is_queued(connect):
    ours, peer = await connect(Recorder(), Recorder())
    sent = ours.write_until_paused()
    ours.transport.abort()
    assert (ours.transport.is_closing(), ours.lost.done()) == (True, False)
    assert await ours.ending() is None
    await peer.ending()
    assert len(peer.data) < len(sent)


async def test_abort_cuts_short_a_close_that_waits_for_the_peer(connect):
    ours, _ = await connect(Recorder(), Recorder(made=calling("pause_reading")))
    for _ in range(64):
        ours.transport.write(CHUNK)
    ours.transport.close()
    await turns()
    assert not ours.lost.done()
    ours.transport.abort()
    assert await ours.ending() is None


@ENDINGS
async def test_calls_after_the_end_do_nothing(connect, ending):
    ours, peer = await connect(Recorder(), Recorder())
    transport = ours.transport
    getattr(transport, ending)()
    for _ in range(2):
        transport.write(b"ignored")
        transport.pause_reading()
        transport.resume_reading()
        assert transport.is_closing()
        assert transport.get_write_buffer_size() == 0
        assert type(transport).__name__ in repr(transport)
        await ours.ending()
    transport.abort()
    transport.close()
    await asyncio.gather(ours.ending(), peer.ending())
    assert peer.data == b""


async def test_writing_to_a_peer_that_is_gone_loses_the_connection(connect):
    ours, peer = await connect(Recorder(), Recorder())
    ours.transport.pause_reading()
    ours.transport.write(b"left unread, so that the close is a reset")
    peer.transport.abort()
    await peer.ending()
    await until(lambda: ours.transport.write(b"anyone there?") or ours.lost.done())
    assert isinstance(await ours.ending(), ConnectionError)


async def test_reset_reaches_connection_lost(connect, recorder):
    ours, peer = await connect(recorder(), Recorder())
    await turns()
    ours.transport.write(b"left unread, so that the close is a reset")
    peer.transport.abort()
    assert isinstance(await ours.ending(), ConnectionResetError)


async def test_write_buffer_limits(connect, kind):
    ours, _ = await connect(Recorder(), Recorder())
    transport = ours.transport
    default = (128 << 10, 512 << 10) if kind == "tls" else (16 << 10, 64 << 10)
    assert transport.get_write_buffer_limits() == default
    for limits, expected in [
        ({"high": 400}, (100, 400)),
        ({"low": 100}, (100, 400)),
        ({"high": 9, "low": 8}, (8, 9)),
        ({}, default),
    ]:
        transport.set_write_buffer_limits(**limits)
        assert transport.get_write_buffer_limits() == expected
    for high, low in [(1, 2), (-1, None), (1, -1)]:
        with pytest.raises(ValueError, match="must be >= low"):
            transport.set_write_buffer_limits(high, low)


async def test_paused_reader_takes_in_only_so_much_and_pauses_the_writer(connect, recorder):
    sizes = []

    def measure(protocol):
        sizes.append(protocol.transport.get_write_buffer_size())

    ours, peer = await connect(Recorder(pause=measure, resume=measure), recorder())
    low, high = ours.transport.get_write_buffer_limits()
    peer.transport.pause_reading()
    sent = await ours.write_until_stuck()
    assert peer.data == b""
    peer.transport.resume_reading()
    await until(lambda: len(peer.data) >= len(sent))
    assert_same(peer.data, sent)
    assert ours.events == ["made", *["pause", "resume"] * ours.events.count("pause")]
    assert min(sizes[::2]) >= high and max(sizes[1::2]) <= low


async def test_lowering_the_limit_pauses_at_once(connect):
    ours, _ = await connect(Recorder(), Recorder())
    ours.transport.set_write_buffer_limits(1 << 30)
    for _ in range(32):
        ours.transport.write(CHUNK)
    assert ours.events == ["made"]
    ours.transport.set_write_buffer_limits(1000)
    assert ours.events == ["made", "pause"]


async def test_pause_and_resume_are_idempotent_and_hold_back_the_end_of_file(connect, recorder):
    ours, peer = await connect(recorder(), Recorder())
    assert ours.transport.is_reading() is True
    ours.transport.pause_reading()
    ours.transport.pause_reading()
    assert ours.transport.is_reading() is False
    peer.transport.write(b"last words")
    peer.transport.close()
    await turns()
    assert ours.events == ["made"]
    ours.transport.resume_reading()
    ours.transport.resume_reading()
    assert (ours.transport.is_reading(), ours.events) == (True, ["made"])
    await ours.ending()
    assert (ours.events, ours.data) == (["made", "data", "eof", "lost"], b"last words")


async def test_protocol_that_pauses_on_every_read(connect, recorder):
    def pause_for_two_turns(protocol):
        assert protocol.transport.is_reading()
        protocol.transport.pause_reading()
        loop.call_soon(loop.call_soon, protocol.transport.resume_reading)

    loop = asyncio.get_running_loop()
    ours, peer = await connect(recorder(data=pause_for_two_turns), Recorder())
    peer.transport.write(sent := noise(1_000_000))
    await until(lambda: len(ours.data) >= len(sent))
    assert_same(ours.data, sent)


async def test_tiny_receive_buffer(connect):
    ours, peer = await connect(BufferedRecorder(), Recorder())
    ours.size = 7
    peer.transport.write(sent := noise(2000))
    await until(lambda: len(ours.data) >= len(sent))
    assert_same(ours.data, sent)


@lost_twice(lambda kind: "tls" not in kind)
async def test_producer_that_writes_from_resume_writing(connect):
    sent = []

    def produce(protocol):
        if len(sent) < 4:
            sent.append(protocol.write_until_paused())
        else:
            protocol.transport.close()

    ours, peer = await connect(Recorder(resume=produce), Recorder())
    produce(ours)
    await asyncio.gather(ours.ending(), peer.ending())
    assert_same(peer.data, b"".join(sent))
    assert [event for event in ours.events if event != "eof"][1:-1] == ["pause", "resume"] * 4


@ENDINGS
async def test_ending_inside_connection_made(connect, recorder, ending):
    ours, peer = await connect(Recorder(), recorder(made=calling(ending)))
    assert await peer.ending() is None
    await ours.ending()
    assert "data" not in ours.events + peer.events


@ENDINGS
async def test_ending_inside_a_read(connect, recorder, ending):
    def reply_and_end(protocol):
        protocol.transport.write(b"bye")
        calling(ending)(protocol)

    ours, peer = await connect(recorder(data=reply_and_end), Recorder())
    await turns()
    peer.transport.write(b"hello")
    assert await ours.ending() is None
    await peer.ending()
    assert (ours.data, peer.data) == (b"hello", b"bye")


async def test_nothing_is_read_after_an_abort_inside_a_read(connect, recorder):
    ours, peer = await connect(recorder(data=calling("abort")), Recorder())
    peer.transport.write(bytes(1_000_000))
    await asyncio.gather(ours.ending(), peer.ending())
    assert ours.events == ["made", "data", "lost"]


@ENDINGS
@pytest.mark.parametrize("callback", ["eof", "lost"])
async def test_ending_again_while_the_connection_ends(connect, callback, ending):
    ours, peer = await connect(Recorder(**{callback: calling(ending)}), Recorder())
    await turns()
    peer.transport.close()
    assert await ours.ending() is None
    await peer.ending()
    assert ours.events == ["made", "eof", "lost"]


@ENDINGS
@pytest.mark.parametrize("callback", ["pause", "resume"])
@lost_twice(
    lambda kind, callback, ending: callback == "resume" and (ending == "abort" or "tls" not in kind)
)
async def test_ending_inside_flow_control(connect, callback, ending):
    ours, peer = await connect(Recorder(**{callback: calling(ending)}), Recorder())
    sent = ours.write_until_paused()
    assert await ours.ending() is None
    await peer.ending()
    if ending == "close":
        assert_same(peer.data, sent)


async def test_abort_inside_get_buffer(connect):
    class Quitter(BufferedRecorder):
        def get_buffer(self, size_hint):
            if armed:
                self.transport.abort()
            return super().get_buffer(size_hint)

    armed = False
    ours, peer = await connect(Quitter(), Recorder())
    await turns()
    armed = True
    peer.transport.write(b"hello")
    assert await ours.ending() is None
    await peer.ending()


async def test_failing_read_callback_ends_the_connection(connect, kind, recorder, loop_errors):
    ours, peer = await connect(recorder(data=raising(error := KeyError())), Recorder())
    peer.transport.write(b"hello")
    assert await ours.ending() is error
    await peer.ending()
    report = take_only(loop_errors)
    assert report.keys() == {"message", "exception", "transport", "protocol"}
    assert report["exception"] is error
    if kind == "tls":
        assert report["message"] == "Fatal error on SSL protocol"
    else:
        name = "data_received" if recorder is Recorder else "buffer_updated"
        assert report["message"] == f"Fatal error: protocol.{name}() call failed."
        assert (report["transport"], report["protocol"]) == (ours.transport, ours)


async def test_os_error_from_a_read_callback_is_not_reported(connect, recorder):
    ours, peer = await connect(recorder(data=raising(error := BrokenPipeError())), Recorder())
    peer.transport.write(b"hello")
    assert await ours.ending() is error


@pytest.mark.parametrize(
    ("get_buffer", "error"),
    [(lambda: fail(KeyError()), KeyError), (lambda: b"fixed", TypeError), (int, TypeError)],
    ids=["raises", "read-only", "not a buffer"],
)
async def test_bad_get_buffer_ends_the_connection(connect, get_buffer, error, loop_errors):
    class Broken(BufferedRecorder):
        def get_buffer(self, size_hint):
            return get_buffer()

    ours, peer = await connect(Recorder(), Recorder())
    await turns()
    ours.transport.set_protocol(broken := Broken())
    peer.transport.write(b"hello")
    assert isinstance(await broken.ending(), error)
    assert take_only(loop_errors)["exception"] is broken.lost.result()


async def test_failing_eof_received_ends_the_connection(connect, kind, loop_errors):
    ours, peer = await connect(Recorder(eof=raising(error := KeyError())), Recorder())
    await turns()
    peer.transport.close()
    assert await ours.ending() is error
    report = take_only(loop_errors)
    assert report["exception"] is error
    assert report["message"] == (
        "Error calling eof_received()"
        if kind == "tls"
        else "Fatal error: protocol.eof_received() call failed."
    )


@pytest.mark.parametrize("callback", ["pause", "resume"])
async def test_failing_flow_control_is_only_reported(connect, callback, loop_errors):
    ours, peer = await connect(Recorder(**{callback: raising(error := KeyError())}), Recorder())
    sent = ours.write_until_paused()
    await until(lambda: len(peer.data) == len(sent))
    report = take_only(loop_errors)
    assert report["message"] == f"protocol.{callback}_writing() failed"
    assert (report["exception"], report["transport"]) == (error, ours.transport)
    assert not ours.transport.is_closing()


async def test_failing_connection_lost_still_closes_the_socket(connect, loop_errors):
    ours, peer = await connect(Recorder(lost=raising(error := KeyError())), Recorder())
    sock = ours.transport.get_extra_info("socket")
    ours.transport.abort()
    await asyncio.gather(ours.ending(), peer.ending())
    assert (take_only(loop_errors)["exception"], sock.fileno()) == (error, -1)


async def test_failing_connection_made_is_reported(connect, kind, loop_errors):
    ours, peer = Recorder(), Recorder(made=raising(error := KeyError()))
    [outcome] = await asyncio.gather(connect(ours, peer), return_exceptions=True)
    assert take_only(loop_errors)["exception"] is error
    if kind == "tls":
        assert outcome is error
        assert await peer.ending() is error
    else:
        ours.transport.write(b"still open")
        await until(lambda: peer.data == b"still open")


def test_exit_from_a_read_callback_leaves_the_loop(new_loop, connect, recorder):
    async def main():
        _, peer = await connect(recorder(data=raising(SystemExit(3))), Recorder())
        peer.transport.write(b"hello")
        await asyncio.Event().wait()

    with asyncio.Runner(loop_factory=new_loop) as runner, pytest.raises(SystemExit, match="3"):
        runner.run(main())


@pytest.mark.parametrize(
    "heir_class", [Recorder, BufferedRecorder], ids=["to plain", "to buffered"]
)
async def test_protocol_swaps_itself_inside_a_read(connect, recorder, heir_class):
    heir = heir_class()
    ours, peer = await connect(recorder(data=lambda p: p.transport.set_protocol(heir)), Recorder())
    peer.transport.write(sent := noise(1_000_000))
    await until(lambda: len(ours.data + heir.data) >= len(sent))
    assert ours.transport.get_protocol() is heir
    peer.transport.close()
    assert await heir.ending() is None
    assert ours.events == ["made", "data"]
    assert_same(ours.data + heir.data, sent)


async def test_protocol_swaps_itself_inside_pause_writing(connect):
    heir = Recorder()
    ours, _ = await connect(Recorder(pause=lambda p: p.transport.set_protocol(heir)), Recorder())
    ours.write_until_paused()
    await until(lambda: heir.events == ["resume"])
    assert ours.events == ["made", "pause"]


async def test_callback_replaced_on_a_live_protocol_is_honoured(connect):
    class Mine(Recorder):
        pass

    ours, peer = await connect(Mine(), Recorder())
    by_class, by_instance = [], []
    peer.transport.write(b"one")
    await until(lambda: ours.data == b"one")
    Mine.data_received = lambda _, data: by_class.append(data)
    peer.transport.write(b"two")
    await until(lambda: by_class == [b"two"])
    ours.data_received = by_instance.append
    peer.transport.write(b"three")
    await until(lambda: by_instance == [b"three"])


async def test_write_replaced_on_a_transport_is_honoured_by_streams(connect):
    ours, _ = await connect(Recorder(), Recorder())
    written = []
    ours.transport.write = written.append
    asyncio.StreamWriter(ours.transport, ours, None, asyncio.get_running_loop()).write(b"seen")
    assert written == [b"seen"]


async def test_loop_keeps_a_connection_alive_and_lets_go_at_its_end(connect, recorder):
    ours, peer = await connect(recorder(), Recorder())
    refs = [weakref.ref(ours), weakref.ref(ours.transport)]
    received, lost = ours.data, ours.lost
    del ours
    await turns()
    gc.collect()
    peer.transport.write(b"kept")
    peer.transport.close()
    await asyncio.gather(lost, peer.ending())
    await turns()
    gc.collect()
    assert (received, [ref() for ref in refs]) == (b"kept", [None, None])
