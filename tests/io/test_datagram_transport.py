import asyncio
import gc
import socket
import weakref

import pytest
from support.errors import fail, take_only
from support.protocols import Recording, noise
from support.sockets import unix_pair
from support.waiting import turns, until


class Mailbox(Recording, asyncio.DatagramProtocol):
    def __init__(self, **hooks):
        super().__init__(**hooks)
        self.packets, self.senders, self.errors = [], [], []

    @property
    def address(self):
        return self.transport.get_extra_info("sockname")

    def datagram_received(self, data, address):
        assert type(data) is bytes
        self.packets.append(data)
        self.senders.append(address)
        self.note("data")

    def error_received(self, error):
        self.errors.append(error)


async def open_mailbox(hooks=None, **options):
    mailbox = Mailbox(**hooks or {})
    await asyncio.get_running_loop().create_datagram_endpoint(lambda: mailbox, **options)
    return mailbox


@pytest.fixture(params=["IPv4", "IPv6", "Unix"])
def bound(request, short_dir):
    """``await bound(name)`` opens an endpoint in each address family."""

    def open_(name, hooks=None, **options):
        family, address = {
            "IPv4": (socket.AF_INET, ("127.0.0.1", 0)),
            "IPv6": (socket.AF_INET6, ("::1", 0)),
            "Unix": (socket.AF_UNIX, f"{short_dir}/{name}"),
        }[request.param]
        return open_mailbox(hooks, family=family, local_addr=address, **options)

    return open_


def host_and_port(address):
    return address[:2] if isinstance(address, tuple) else address


async def test_packets_keep_their_bounds_order_and_senders(bound):
    receiver, first, second = await bound("r"), await bound("1"), await bound("2")
    packets = [b"a", bytearray(b"bb"), memoryview(b"ccc"), noise(60_000), b"d", b"e"]
    senders = [first, first, second, first, second, second]
    for packet, sender in zip(packets, senders, strict=True):
        assert sender.transport.sendto(packet, receiver.address) is None
    await until(lambda: len(receiver.packets) == 6)
    assert receiver.packets == packets
    assert receiver.senders == [sender.address for sender in senders]
    receiver.transport.sendto(data=b"reply", addr=receiver.senders[-1])
    await until(lambda: second.packets == [b"reply"])
    assert isinstance(receiver.transport, asyncio.BaseTransport)
    assert receiver.transport.get_extra_info("peername") is None


async def test_connected_endpoint(bound):
    receiver = await bound("r")
    sender = await bound("s", remote_addr=host_and_port(receiver.address))
    assert sender.transport.get_extra_info("peername") == receiver.address
    sender.transport.sendto(b"implied")
    sender.transport.sendto(b"named", receiver.address)
    with pytest.raises(ValueError, match="Invalid address: must be None or "):
        sender.transport.sendto(b"elsewhere", sender.address)
    with pytest.raises(TypeError, match="data argument must be a bytes"):
        sender.transport.sendto("text")
    await until(lambda: receiver.packets == [b"implied", b"named"])


async def test_empty_packet_is_received(bound):
    receiver = await bound("r")
    with socket.socket(receiver.transport.get_extra_info("socket").family, socket.SOCK_DGRAM) as s:
        s.sendto(b"", receiver.address)
        await until(lambda: receiver.packets == [b""])
        assert (receiver.senders[0] is None) == (s.family == socket.AF_UNIX)


async def test_destination_may_be_a_name():
    receiver = await open_mailbox(local_addr=("127.0.0.1", 0))
    receiver.transport.sendto(b"by name", ("localhost", receiver.address[1]))
    await until(lambda: receiver.packets == [b"by name"])


async def test_unix_packet_larger_than_udp_allows():
    near, far = unix_pair(socket.SOCK_DGRAM)
    receiver = await open_mailbox(sock=near)
    far.send(packet := noise(150_000))
    await until(lambda: receiver.packets == [packet])


async def test_refusal_is_passed_to_error_received():
    gone = await open_mailbox(local_addr=("127.0.0.1", 0))
    sender = await open_mailbox(remote_addr=gone.address)
    # Connected elsewhere, it keeps its port but refuses the sender.
    socket.socket(fileno=gone.transport.get_extra_info("socket").dup().detach()).connect(
        gone.address
    )
    sender.transport.sendto(b"anyone there?")
    await until(lambda: sender.errors)
    assert isinstance(sender.errors[0], ConnectionRefusedError)
    assert not sender.transport.is_closing()


async def test_malformed_address_ends_the_endpoint(loop_errors):
    sender = await open_mailbox(local_addr=("127.0.0.1", 0))
    sender.transport.sendto(b"x", 42)
    assert isinstance(await sender.ending(), TypeError)
    assert take_only(loop_errors)["message"] == "Fatal write error on datagram transport"


@pytest.mark.parametrize("ending", ["close", "abort"])
@pytest.mark.stock_bug(
    "the size of the emptied queue is not zero",
    good_from="3.15.1",
    when=lambda ending: ending == "abort",
)
async def test_full_socket_queues_copies_which_close_sends_and_abort_drops(ending, short_dir):
    near, far = unix_pair(socket.SOCK_DGRAM)
    far.bind(f"{short_dir}/r")  # stock asyncio cannot send to a peer that has no name
    sender, scratch = await open_mailbox(sock=near), bytearray(10_000)
    for number in range(100):
        scratch[0] = number
        sender.transport.sendto(scratch)
    assert sender.events == ["made", "pause"]
    assert sender.transport.get_write_buffer_size() > sender.transport.get_write_buffer_limits()[1]
    getattr(sender.transport, ending)()
    receiver = await open_mailbox(sock=far)
    assert await sender.ending() is None
    await turns(100)
    numbers = [packet[0] for packet in receiver.packets]
    assert numbers == list(range(len(numbers)))
    assert (len(numbers) == 100) == ("resume" in sender.events) == (ending == "close")
    assert sender.transport.get_write_buffer_size() == 0


async def burst_for(hooks):
    near, far = unix_pair(socket.SOCK_DGRAM)
    receiver = await open_mailbox(hooks, sock=near)
    for packet in (b"1", b"2", b"3"):
        far.send(packet)
    await turns()
    return receiver


@pytest.mark.parametrize("ending", ["close", "abort"])
async def test_ending_inside_a_burst_stops_the_deliveries(ending):
    receiver = await burst_for({"data": lambda p: getattr(p.transport, ending)()})
    assert (await receiver.ending(), receiver.packets) == (None, [b"1"])
    assert receiver.transport.get_extra_info("socket").fileno() == -1


@pytest.mark.stock_bug("pause_reading does nothing", good_from="3.11.7")
async def test_pause_inside_a_burst_keeps_the_rest_for_later():
    receiver = await burst_for({"data": lambda p: p.transport.pause_reading()})
    for count in (1, 2, 3):
        assert receiver.packets == [b"1", b"2", b"3"][:count]
        receiver.transport.resume_reading()
        await turns()


async def test_swap_inside_a_burst_hands_over_the_rest():
    heir = Mailbox()
    receiver = await burst_for({"data": lambda p: p.transport.set_protocol(heir)})
    assert (receiver.packets, heir.packets) == ([b"1"], [b"2", b"3"])


async def test_failing_callback_is_reported_and_the_burst_goes_on(loop_errors):
    error = KeyError()
    receiver = await burst_for({"data": lambda _: fail(error)})
    assert receiver.packets == [b"1", b"2", b"3"]
    assert [report["exception"] for report in loop_errors] == [error] * 3
    loop_errors.clear()


async def test_closed_endpoint_ignores_calls_and_is_freed():
    receiver = await open_mailbox(local_addr=("127.0.0.1", 0))
    sender = await open_mailbox(remote_addr=receiver.address)
    sender.transport.close()
    await sender.ending()
    sender.transport.sendto(b"ignored")
    sender.transport.close()
    sender.transport.abort()
    await sender.ending()
    ref = weakref.ref(sender.transport)
    del sender
    gc.collect()
    assert (ref(), receiver.packets) == (None, [])
