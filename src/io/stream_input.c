#include "io/stream_input.h"

#include "io/deliver.h"
#include "io/stream.h"
#include "io/stream_reader.h"

enum { LARGE_READ = 16 * 1024 };

static const char READ_FAILED[] = "Fatal read error on socket transport";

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
    return errno_means_wait() ? 0 : transport_fail_with_errno(transport, READ_FAILED);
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

static int
conclude_read(Transport *transport, int delivery_status)
{
    return delivery_status < 0
               ? transport_fail(transport, "Fatal error: protocol.data_received() call failed.")
               : 0;
}

/* After a large read, the next goes straight to its destination, which saves a copy. That has room
 * for as many bytes as the last, and any more go to the loop's buffer. */
static ssize_t
receive_in_place(Transport *transport, char *place, size_t size, char *overflow)
{
    struct iovec vectors[] = {{place, size}, {overflow, transport->read_size - size}};
    struct msghdr message = {.msg_iov = vectors, .msg_iovlen = 2};
    return count_received(transport,
                          recvmsg(transport_descriptor(transport), &message, MSG_DONTWAIT));
}

static int
read_into_bytes(Transport *transport, Py_ssize_t expected, char *overflow)
{
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, expected);
    if (bytes == NULL) {
        return transport_fail(transport, READ_FAILED);
    }
    ssize_t received =
        receive_in_place(transport, PyBytes_AS_STRING(bytes), (size_t)expected, overflow);
    if (received <= 0) {
        int receive_errno = errno;
        Py_DECREF(bytes);
        errno = receive_errno;
        return receive_nothing(transport, received);
    }
    if (_PyBytes_Resize(&bytes, received) == 0 && received > expected) {
        memcpy(PyBytes_AS_STRING(bytes) + expected, overflow, (size_t)(received - expected));
    }
    return conclude_read(transport, deliver_object(transport, bytes));
}

/* At least one byte is left in `overflow`, whose delivery wakes the reader. Returns how many, or
 * as recv() does if there are none, or -1 with an exception. */
static ssize_t
receive_into_bytearray(Transport *transport, PyObject *array, Py_ssize_t expected, char *overflow)
{
    Py_ssize_t held = PyByteArray_GET_SIZE(array);
    if (PyByteArray_Resize(array, held + expected) < 0) {
        return -1;
    }
    char *place = PyByteArray_AS_STRING(array) + held;
    ssize_t received = receive_in_place(transport, place, (size_t)expected, overflow);
    int receive_errno = errno;
    Py_ssize_t kept = Py_MAX(0, Py_MIN(received - 1, expected));
    if (received > 0 && received <= expected) {
        *overflow = place[kept];
    }
    if (PyByteArray_Resize(array, held + kept) < 0) {
        Py_SET_SIZE(array, held + kept); /* It stays too large, but offers no unwritten bytes. */
        return -1;
    }
    errno = receive_errno;
    return received - kept;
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
    if (buffer == NULL) {
        return transport_fail(transport, READ_FAILED);
    }
    uint32_t expected = Py_MIN(((Stream *)transport)->last_read_size, transport->read_size);
    PyObject *array = NULL;
    if (unlikely(expected >= LARGE_READ)) {
        if (deliver_needs_object(transport)) {
            return read_into_bytes(transport, expected, buffer);
        }
        PyObject *protocol = Py_NewRef(transport->protocol);
        int status = stream_reader_buffer(protocol, &array);
        Py_DECREF(protocol);
        if (status < 0) {
            return conclude_read(transport, status);
        }
    }
    ssize_t size;
    if (likely(array == NULL)) {
        size = receive(transport, buffer, transport->read_size);
    } else {
        WITH_OBJECT_LOCKED(array,
                           size = receive_into_bytearray(transport, array, expected, buffer));
        int receive_errno = errno;
        Py_DECREF(array);
        errno = receive_errno;
    }
    if (size <= 0) {
        return PyErr_Occurred() ? transport_fail(transport, READ_FAILED)
                                : receive_nothing(transport, size);
    }
    return conclude_read(transport, deliver_bytes(transport, buffer, (size_t)size));
}
