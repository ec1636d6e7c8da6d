"""Each TLS event comes in the turn in which it comes on stock asyncio, and in the same order."""

import asyncio
import socket

import pytest
from support.protocols import BufferedRecorder, Recorder, attach
from support.sockets import unix_pair
from support.waiting import turns


def write_and_close(ours, _peer):
    ours.transport.write(b"last")
    ours.transport.close()


def both_close(ours, peer):
    ours.transport.close()
    peer.transport.close()


def abort(ours, _peer):
    ours.transport.abort()


def cut_off(ours, _peer):
    ours.transport.write(b"last")
    ours.transport.get_extra_info("socket").shutdown(socket.SHUT_WR)


def close_in_mid_download(ours, peer):
    peer.transport.write(b"more")
    ours.transport.close()


def close_with_input_held(ours, peer):
    ours.transport.pause_reading()
    peer.transport.write(b"held")
    yield
    ours.transport.close()


def resume_and_close_at_once(ours, peer):
    ours.transport.pause_reading()
    peer.transport.write(b"held")
    yield
    ours.transport.resume_reading()
    ours.transport.close()


def pause_after_close(ours, _peer):
    ours.transport.close()
    ours.transport.pause_reading()


def resume_after_the_goodbye(ours, peer):
    peer.transport.pause_reading()
    write_and_close(ours, peer)
    yield
    peer.transport.resume_reading()


def resume_after_the_end_of_file(ours, peer):
    peer.transport.pause_reading()
    cut_off(ours, peer)
    yield
    peer.transport.resume_reading()


def close_on_the_last_data(ours, peer):
    peer.hooks["data"] = lambda _: peer.transport.close()
    write_and_close(ours, peer)


def abort_on_the_last_data(ours, peer):
    peer.hooks["data"] = lambda _: peer.transport.abort()
    write_and_close(ours, peer)


def answer_the_end_of_file(ours, peer):
    peer.hooks["eof"] = lambda _: peer.transport.write(b"answer")
    cut_off(ours, peer)


def more_than_a_buffer_takes(ours, _peer):
    ours.transport.write(bytes(70_000))


def much_input_held(ours, peer):
    peer.transport.pause_reading()
    for _ in range(4):
        ours.transport.write(bytes(100_000))
        yield
    peer.transport.resume_reading()


SCRIPTS = [
    write_and_close,
    both_close,
    abort,
    cut_off,
    close_in_mid_download,
    close_with_input_held,
    resume_and_close_at_once,
    pause_after_close,
    resume_after_the_goodbye,
    resume_after_the_end_of_file,
    close_on_the_last_data,
    abort_on_the_last_data,
    answer_the_end_of_file,
    more_than_a_buffer_takes,
    much_input_held,
]


async def play(script, recorder, upgrades, tls):
    """Returns the events, with a mark at the start of each turn. Scripts yield to let some pass."""
    loop, log = asyncio.get_running_loop(), []

    def mark_turn():
        log.append("turn")
        loop.call_soon(mark_turn)

    class Logging(recorder):
        def condition(self):
            return self.transport and (self.transport.is_closing(), self.transport.is_reading())

        def note(self, event):
            error = self.lost.done() and type(self.lost.result())
            log.append((self is ours, event, len(self.data), error, self.condition()))
            return super().note(event)

    async def secure(protocol, sock, context, **options):
        if upgrades:
            await attach(protocol, sock)
            protocol.transport = await loop.start_tls(
                protocol.transport, protocol, context, server_side=not options, **options
            )
        elif options:
            await loop.create_connection(lambda: protocol, sock=sock, ssl=context, **options)
        else:
            await loop.connect_accepted_socket(lambda: protocol, sock, ssl=context)
        protocol.note("secured")

    ours, peer, (near, far) = Logging(), Logging(), unix_pair()
    mark_turn()
    await asyncio.gather(
        secure(ours, near, tls.client, server_hostname="localhost"), secure(peer, far, tls.server)
    )
    await turns()
    for _ in script(ours, peer) or ():
        await turns()
    await turns(30)
    events = log.copy()
    ours.transport.abort()
    peer.transport.abort()
    await turns()
    return events


@pytest.mark.aioev_only
@pytest.mark.parametrize("script", SCRIPTS)
def test_events_come_as_on_stock_asyncio(new_loop, tls, script):
    def run(factory, *args):
        with asyncio.Runner(loop_factory=factory) as runner:
            return runner.run(play(script, *args, tls))

    for variant in (Recorder, False), (Recorder, True), (BufferedRecorder, False):
        assert run(new_loop, *variant) == run(asyncio.new_event_loop, *variant), variant
