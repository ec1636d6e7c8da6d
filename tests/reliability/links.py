"""Every kind of byte stream between two protocols, and the promises that hold for all of them."""

import asyncio
import contextlib
import os
import ssl
import sys

from support.protocols import connect, noise
from support.waiting import turns

TLS_KINDS = ["tls", "tls through python", "tls in tls"]
TWO_WAY_KINDS = ["tcp", "unix", *TLS_KINDS]
KINDS = [*TWO_WAY_KINDS, "pipe"]  # In a pipe, the near end writes.

STREAM = noise(1 << 22)
# More than the kernel's buffers hold.
FLOOD = 600_000


class Party(asyncio.Protocol):
    """Sends successive parts of STREAM, and calls the hook of each callback's name."""

    def __init__(self, **hooks):
        self.hooks, self.transport = hooks, None
        self.sent, self.received, self.losses = 0, bytearray(), []
        self.calls_after_loss = []
        self.is_paused = False

    def take(self, size):
        self.sent += size
        assert self.sent <= len(STREAM)
        return STREAM[self.sent - size : self.sent]

    def send(self, size):
        self.transport.write(self.take(size))

    def flood(self):
        """Write until paused or closed. One write, however large, does not pause TLS."""
        while not (self.is_paused or self.transport.is_closing()):
            self.send(FLOOD)

    def note(self, event):
        if len(self.losses) > (event == "lost"):
            self.calls_after_loss.append(event)
        if event in self.hooks:
            self.hooks[event](self)

    def connection_made(self, transport):
        self.transport = transport
        self.note("made")

    def data_received(self, data):
        self.received += data
        self.note("data")

    def eof_received(self):
        self.note("eof")

    def pause_writing(self):
        assert not self.is_paused
        self.is_paused = True
        self.note("pause")

    def resume_writing(self):
        assert self.is_paused
        self.is_paused = False
        self.note("resume")

    def connection_lost(self, error):
        self.losses.append(error)
        self.note("lost")


class BufferedParty(Party, asyncio.BufferedProtocol):
    def get_buffer(self, size_hint):
        self.note("get_buffer")
        self.buffer = bytearray(70_000)
        return self.buffer

    def buffer_updated(self, count):
        self.data_received(self.buffer[:count])


class OverridingSSLObject(ssl.SSLObject):
    def read(self, *args):
        sys._getframe()  # CPython may lose an exception if it cannot allocate this later.
        return super().read(*args)


class OverridingContexts:
    """Contexts for which aioev cannot call OpenSSL itself."""

    def __init__(self, tls):
        self.server, self.client = tls.new_server(), tls.new_client()
        self.server.sslobject_class = self.client.sslobject_class = OverridingSSLObject


async def link(kind, tls, near, far):
    """Join two protocols and return them."""
    loop = asyncio.get_running_loop()
    if kind == "pipe":
        reading, writing = os.pipe()
        await loop.connect_read_pipe(lambda: far, os.fdopen(reading, "rb", 0))
        await loop.connect_write_pipe(lambda: near, os.fdopen(writing, "wb", 0))
    elif kind == "tls in tls":
        await _link_inside_tls(tls, near, far)
    elif kind == "tls through python":
        tls.overriding = getattr(tls, "overriding", None) or OverridingContexts(tls)
        await connect(near, far, "tls", tls.overriding)
    else:
        await connect(near, far, kind, tls)
    return near, far


async def _link_inside_tls(tls, near, far):
    loop = asyncio.get_running_loop()

    async def secure(outer, protocol, context, **options):
        protocol.connection_made(
            await loop.start_tls(outer.transport, protocol, context, **options)
        )

    outer_near, outer_far = await connect(Party(), Party(), "tls", tls)
    await asyncio.gather(
        secure(outer_near, near, tls.client, server_hostname="localhost"),
        secure(outer_far, far, tls.server, server_side=True),
    )


async def settled(predicate, most_turns=6000):
    """Go round until the predicate holds. All peers are in this process, so none is slow."""
    for turn in range(most_turns):
        if predicate():
            return
        # The kernel's timers may have to run: a small window is reopened only by a probe.
        await asyncio.sleep(0 if turn < most_turns // 2 else 0.001)
    raise AssertionError("the loop stalled")


async def both_lost(near, far):
    """Wait for the end, and check what holds however it came."""
    await settled(lambda: near.losses and far.losses)
    await turns(3)
    for party, peer in ((near, far), (far, near)):
        assert len(party.losses) == 1
        assert party.calls_after_loss == []
        assert len(party.received) <= peer.sent
        in_order = STREAM.startswith(party.received)
        assert in_order


def open_descriptors():
    return len(os.listdir("/proc/self/fd"))


def run_through_interrupts(loop, coroutine):
    """Run the loop again after each KeyboardInterrupt or SystemExit. Returns how many came."""
    task, interrupts = loop.create_task(coroutine), 0
    task.add_done_callback(lambda _: loop.stop())
    while not task.done():
        interrupts += 1
        with contextlib.suppress(KeyboardInterrupt, SystemExit):
            loop.run_forever()
            interrupts -= 1
    task.result()
    return interrupts
