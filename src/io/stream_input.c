#include "io/stream_input.h"

#include "io/deliver.h"
#include "io/stream.h"

enum { LARGE_READ = 16 * 1024 };

static int
receive_eof(Transport *transport)
{
    int keep_open = transport_log(transport, "%r received EOF") < 0 ? -1 : deliver_eof(transport);
    if (keep_open < 0) {
        return transport_fail(transport, "Fatal error: protocol.eof_received() call failed.");
    }
    return keep_open ? transport_stop_reading(transport) : transport->ops->close(transport);
}

static inline ssize_t
count_received(Transport *transport, ssize_t received)
{
    if (likely(received > 0)) {
        transport->loop->stats.bytes_read += (uint64_t)received;
        ((Stream *)transport)->last_read_size = (uint32_t)Py_MIN(received, READ_SIZE);
    }
    return received;
}

static inline ssize_t
receive(Transport *transport, void *buffer, size_t size)
{
    return count_received(transport,
                          recv(transport_descriptor(transport), buffer, size, MSG_DONTWAIT));
}

static int
receive_nothing(Transport *transport, ssize_t received)
{
    if (received == 0) {
        return receive_eof(transport);
    }
    return errno_means_wait()
               ? 0
               : transport_fail_with_errno(transport, "Fatal read error on socket transport");
}

static int
read_into_protocol(Transport *transport)
{
    Py_buffer view;
    if (deliver_get_buffer(transport, -1, &view) < 0) {
        return transport_fail(transport, "Fatal error: protocol.get_buffer() call failed.");
    }
    ssize_t received = receive(transport, view.buf, (size_t)view.len);
    int receive_errno = errno;
    if (deliver_filled(transport, &view, received) < 0) {
        return transport_fail(transport, "Fatal error: protocol.buffer_updated() call failed.");
    }
    errno = receive_errno;
    return received > 0 ? 0 : receive_nothing(transport, received);
}

/* After a large read, the next goes straight into an object of that size, which saves a copy.
 * What does not fit goes to `overflow`. Returns as recv() does, but `*bytes` may be NULL. */
static ssize_t
receive_object(Transport *transport, PyObject **bytes, char *overflow)
{
    size_t size = (size_t)PyBytes_GET_SIZE(*bytes);
    struct iovec vectors[] = {{PyBytes_AS_STRING(*bytes), size},
                              {overflow, transport->read_size - size}};
    struct msghdr message = {.msg_iov = vectors, .msg_iovlen = 2};
    ssize_t received = recvmsg(transport_descriptor(transport), &message, MSG_DONTWAIT);
    if (count_received(transport, received) <= 0) {
        int receive_errno = errno;
        Py_CLEAR(*bytes);
        errno = receive_errno;
    } else if (_PyBytes_Resize(bytes, received) == 0 && (size_t)received > size) {
        memcpy(PyBytes_AS_STRING(*bytes) + size, overflow, (size_t)received - size);
    }
    return received;
}

int
stream_read(Transport *transport, PyObject *unused)
{
    if (!transport->is_watching) {
        return 0;
    }
    if (transport->delivery == DELIVER_INTO_BUFFER) {
        return read_into_protocol(transport);
    }
    char *buffer = loop_scratch(transport->loop, SCRATCH_RECEIVED);
    uint32_t expected = Py_MIN(((Stream *)transport)->last_read_size, transport->read_size);
    bool is_large = unlikely(expected >= LARGE_READ) && deliver_needs_object(transport);
    PyObject *bytes =
        (is_large && buffer != NULL) ? PyBytes_FromStringAndSize(NULL, expected) : NULL;
    if (buffer == NULL || (is_large && bytes == NULL)) {
        return transport_fail(transport, "Fatal read error on socket transport");
    }
    ssize_t received = is_large ? receive_object(transport, &bytes, buffer)
                                : receive(transport, buffer, transport->read_size);
    if (received <= 0) {
        return receive_nothing(transport, received);
    }
    if ((is_large ? deliver_object(transport, bytes)
                  : deliver_bytes(transport, buffer, (size_t)received)) < 0) {
        return transport_fail(transport, "Fatal error: protocol.data_received() call failed.");
    }
    return 0;
}
