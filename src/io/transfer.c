#include "io/transfer.h"

#include "io/deliver.h"
#include "loop/scratch.h"
#include "support/calls.h"

#include <sys/uio.h>

enum { SMALL_WRITE = 8 * 1024, LARGE_READ = 16 * 1024, LARGEST_COPY = 512 * 1024 };
enum { MOST_VECTORS = 1024 }; /* IOV_MAX */

/* Any process that shares a pipe can make it block again, and only Python lets go of the GIL.
 * A socket is safe, since each call asks not to wait. */
static inline bool
needs_python(Transport *self, FastPaths socket_path)
{
    return likely(transport_has_socket(self)) ? transport_socket_is_patched(self, socket_path)
                                              : patched(FAST_PIPE) || descriptor_blocks(self->fd);
}

/* Consume what a call has returned: a count of at most `size` bytes. */
static Py_ssize_t
read_count(PyObject *result, size_t size)
{
    Py_ssize_t count = result == NULL ? -1 : PyNumber_AsSsize_t(result, PyExc_OverflowError);
    Py_XDECREF(result);
    if ((size_t)count > size && !PyErr_Occurred()) {
        PyErr_Format(PyExc_ValueError, "expected a count from 0 to %zu, not %zd", size, count);
    }
    return (size_t)count > size ? -1 : count;
}

/* Sending */

/* Copy the first `size` bytes of the parts. */
static void
join_parts(const Part *parts, char *joined, size_t size)
{
    for (size_t done = 0; done < size; done += parts++->size) {
        memcpy(joined + done, parts->data, Py_MIN(parts->size, size - done));
    }
}

/* The call gets a copy, since it may empty the queue that the parts are in. */
static COLD Py_ssize_t
send_through_python(Transport *self, const Part *parts, size_t size, bool as_message)
{
    PyObject *data = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (data == NULL) {
        return -1;
    }
    join_parts(parts, PyBytes_AS_STRING(data), size);
    PyObject *result =
        transport_has_socket(self)
            ? transport_call_socket(self, as_message ? "sendmsg" : "send",
                                    Py_BuildValue(as_message ? "((O))" : "(O)", data))
            : PyObject_CallMethod(state.os, "write", "iO", self->fd, data);
    Py_DECREF(data);
    Py_ssize_t sent = read_count(result, size);
    return (sent < 0 && forgive_would_block()) ? 0 : sent;
}

/* One system call takes only so many parts. An error after the first comes up again later. */
static ssize_t
send_vectors(int fd, const Part *parts, size_t count, bool is_socket)
{
    for (ssize_t total = 0;; parts += MOST_VECTORS, count -= MOST_VECTORS) {
        struct iovec vectors[MOST_VECTORS];
        struct msghdr message = {.msg_iov = vectors, .msg_iovlen = Py_MIN(count, MOST_VECTORS)};
        for (size_t i = 0; i < message.msg_iovlen; i++) {
            vectors[i] = (struct iovec){(void *)parts[i].data, parts[i].size};
        }
        ssize_t sent = is_socket ? sendmsg(fd, &message, PLATFORM_SEND_FLAGS)
                                 : writev(fd, vectors, (int)message.msg_iovlen);
        if (sent < 0) {
            return total > 0 ? total : -1;
        }
        total += sent;
        if (count <= MOST_VECTORS || (size_t)sent < parts_size(parts, MOST_VECTORS)) {
            return total;
        }
    }
}

static inline Py_ssize_t
send_directly(Transport *self, const Part *parts, size_t count, size_t size)
{
    int fd = transport_descriptor(self);
    bool is_socket = transport_has_socket(self);
    ssize_t sent;
    if (likely(is_socket && count == 1)) {
        sent = send(fd, parts->data, size, PLATFORM_SEND_FLAGS);
    } else if (is_socket && size <= SMALL_WRITE) {
        char joined[SMALL_WRITE]; /* The kernel takes longer over each small part than a copy. */
        join_parts(parts, joined, size);
        sent = send(fd, joined, size, PLATFORM_SEND_FLAGS);
    } else {
        sent = send_vectors(fd, parts, count, is_socket);
    }
    return likely(sent >= 0) ? sent : raise_errno_unless_would_block();
}

Py_ssize_t
transfer_send(Transport *self, const Part *parts, size_t count, size_t size, SendOrigin origin)
{
    assert(size > 0 && !transport_is_lost(self));
    /* Of the calls that asyncio makes here, only sendmsg() raises an audit event. */
    bool as_message = PYTHON_3_12 && origin != FROM_WRITE && transport_has_socket(self);
    Py_ssize_t sent;
    if (likely(!needs_python(self, FAST_SEND) && !(as_message && audit_hooks_exist()))) {
        sent = send_directly(self, parts, count, size);
    } else {
        /* Copying all of a long queue for each call would take quadratic time. */
        size_t most = origin == FROM_QUEUE ? Py_MIN(size, LARGEST_COPY) : size;
        sent = send_through_python(self, parts, most, as_message);
    }
    shared_add(self->loop->stats.bytes_written, (uint64_t)Py_MAX(sent, 0));
    return sent;
}

/* Receiving */

static inline void
count_read(Transport *self, Py_ssize_t size)
{
    shared_add(self->loop->stats.bytes_read, (uint64_t)size);
    self->last_read_size = (uint32_t)Py_MIN(size, SCRATCH_SIZE);
}

/* What a call means that gave no bytes: it returned 0, or raised, or set errno. */
static ReadOutcome
outcome_of_call(Py_ssize_t size)
{
    if (size == 0) {
        return READ_EOF;
    }
    bool may_retry =
        PyErr_Occurred() ? forgive_would_block() : raise_errno_unless_would_block() == 0;
    return may_retry ? READ_DONE : READ_FAILED;
}

static ReadOutcome
outcome_of_delivery(int status)
{
    return status < 0 ? DATA_RECEIVED_FAILED : READ_DONE;
}

static Py_ssize_t
receive_into_object(Transport *self, PyObject *buffer, size_t size)
{
    return read_count(transport_call_socket(self, "recv_into", Py_BuildValue("(O)", buffer)), size);
}

static ReadOutcome
receive_into_protocol(Transport *self)
{
    Py_buffer view;
    if (deliver_get_buffer(self, -1, &view) < 0) {
        return GET_BUFFER_FAILED;
    }
    Py_ssize_t size =
        unlikely(needs_python(self, FAST_RECEIVE))
            ? receive_into_object(self, view.obj, (size_t)view.len)
            : recv(transport_descriptor(self), view.buf, (size_t)view.len, MSG_DONTWAIT);
    ReadOutcome outcome = size > 0 ? READ_DONE : outcome_of_call(size);
    count_read(self, Py_MAX(size, 0));
    return deliver_filled(self, &view, size) < 0 ? BUFFER_UPDATED_FAILED : outcome;
}

static PyObject *
receive_object(Transport *self)
{
    if (!transport_has_socket(self)) {
        return PyObject_CallMethod(state.os, "read", "in", self->fd, self->max_size);
    }
    if (self->delivery != DELIVER_TO_TLS) {
        return transport_call_socket(self, "recv", Py_BuildValue("(n)", self->max_size));
    }
    /* asyncio's TLS is a BufferedProtocol, so it never calls recv(). */
    PyObject *buffer = PyObject_CallFunction((PyObject *)&PyByteArray_Type, "i", SCRATCH_SIZE);
    Py_ssize_t size = receive_into_object(self, buffer, SCRATCH_SIZE);
    PyObject *data = size < 0 ? NULL : PySequence_GetSlice(buffer, 0, size);
    Py_XDECREF(buffer);
    return data;
}

static COLD ReadOutcome
receive_through_python(Transport *self)
{
    PyObject *data = receive_object(self);
    Py_buffer view;
    if (data == NULL || PyObject_GetBuffer(data, &view, PyBUF_SIMPLE) < 0) {
        Py_XDECREF(data);
        return outcome_of_call(-1);
    }
    count_read(self, view.len);
    ReadOutcome outcome = READ_EOF;
    if (view.len > 0) {
        outcome = outcome_of_delivery(self->delivery == DELIVER_TO_TLS
                                          ? deliver_bytes(self, view.buf, (size_t)view.len)
                                          : deliver_object(self, Py_NewRef(data)));
    }
    PyBuffer_Release(&view);
    Py_DECREF(data);
    return outcome;
}

/* One large read is usually followed by another, which goes straight into a bytes object of the
 * same size and so saves a copy. Whatever does not fit there goes to `overflow`. */
static ReadOutcome
receive_into_bytes(Transport *self, Py_ssize_t expected, char *overflow, Py_ssize_t most)
{
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, expected);
    if (bytes == NULL) {
        return READ_FAILED;
    }
    struct iovec vectors[] = {{PyBytes_AS_STRING(bytes), (size_t)expected},
                              {overflow, (size_t)(most - expected)}};
    struct msghdr message = {.msg_iov = vectors, .msg_iovlen = 2};
    ssize_t size = recvmsg(transport_descriptor(self), &message, MSG_DONTWAIT);
    if (size <= 0) {
        ReadOutcome outcome = outcome_of_call(size);
        Py_DECREF(bytes);
        return outcome;
    }
    count_read(self, size);
    if (_PyBytes_Resize(&bytes, size) == 0 && size > expected) {
        memcpy(PyBytes_AS_STRING(bytes) + expected, overflow, (size_t)(size - expected));
    }
    return outcome_of_delivery(deliver_object(self, bytes));
}

static inline ReadOutcome
receive_directly(Transport *self, char *buffer, Py_ssize_t most)
{
    Py_ssize_t expected = Py_MIN(self->last_read_size, most);
    ssize_t size;
    if (unlikely(!transport_has_socket(self))) {
        size = read(self->fd, buffer, (size_t)most);
    } else if (unlikely(expected >= LARGE_READ) && deliver_needs_object(self)) {
        return receive_into_bytes(self, expected, buffer, most);
    } else {
        size = recv(transport_descriptor(self), buffer, (size_t)most, MSG_DONTWAIT);
    }
    if (unlikely(size <= 0)) {
        return outcome_of_call(size);
    }
    count_read(self, size);
    return outcome_of_delivery(deliver_bytes(self, buffer, (size_t)size));
}

ReadOutcome
transfer_receive(Transport *self)
{
    if (self->delivery == DELIVER_INTO_BUFFER && transport_has_socket(self)) {
        return receive_into_protocol(self);
    }
    Py_ssize_t most = shared_load(self->max_size);
    if (unlikely(most <= 0 || most > SCRATCH_SIZE || needs_python(self, FAST_RECEIVE))) {
        return receive_through_python(self);
    }
    char *buffer = scratch_take(self->loop);
    if (buffer == NULL) {
        return READ_FAILED;
    }
    ReadOutcome outcome = receive_directly(self, buffer, most);
    scratch_give_back(self->loop, buffer);
    return outcome;
}
