#include "io/stream.h"

#include "io/flow.h"
#include "io/stream_input.h"
#include "io/transport_type.h"
#include "io/writing.h"
#include "loop/turn.h"
#include "support/calls.h"
#include "task/future.h"

enum { SMALL_WRITE = 8 * 1024 };

PyTypeObject *StreamType;

TRANSPORT_JOB(stream_read, "data_received");

static ssize_t
send_batch(int fd, const Part *parts, size_t count, bool is_socket, int flags)
{
    struct iovec vectors[MOST_VECTORS];
    struct msghdr message = {.msg_iov = vectors,
                             .msg_iovlen = parts_to_vectors(parts, count, vectors)};
    return is_socket ? sendmsg(fd, &message, flags) : writev(fd, vectors, (int)message.msg_iovlen);
}

/* One system call takes only so many parts. An error after the first comes up again later. */
static ssize_t
send_vectors(int fd, const Part *parts, size_t count, bool is_socket, int flags)
{
    for (ssize_t total = 0;; parts += MOST_VECTORS, count -= MOST_VECTORS) {
        ssize_t sent = send_batch(fd, parts, count, is_socket, flags);
        if (sent < 0) {
            return total > 0 ? total : -1;
        }
        total += sent;
        if (count <= MOST_VECTORS || (size_t)sent < parts_size(parts, MOST_VECTORS)) {
            return total;
        }
    }
}

/* The kernel takes longer over each small part than a copy does. */
static ssize_t
send_joined(int fd, const Part *parts, size_t count, int flags)
{
    char joined[SMALL_WRITE];
    size_t size = 0;
    for (size_t i = 0; i < count; size += parts[i++].size) {
        memcpy(joined + size, parts[i].data, parts[i].size);
    }
    return send(fd, joined, size, flags);
}

/* Returns how many bytes the kernel took, or -1 with errno set if the connection has failed. */
static inline ssize_t
send_parts(Stream *self, const Part *parts, size_t count, size_t size)
{
    int fd = transport_descriptor(&self->base);
    int flags = PLATFORM_SEND_FLAGS;
    bool is_socket = self->base.family != AF_UNSPEC;
    ssize_t sent;
    if (likely(is_socket && count == 1)) {
        sent = send(fd, parts->data, size, flags);
    } else if (is_socket && size <= SMALL_WRITE) {
        sent = send_joined(fd, parts, count, flags);
    } else {
        sent = send_vectors(fd, parts, count, is_socket, flags);
    }
    if (unlikely(sent < 0)) {
        return errno_means_wait() ? 0 : -1;
    }
    self->base.loop->stats.bytes_written += (uint64_t)sent;
    return sent;
}

static int
shut_down_writing(Stream *self)
{
    if (shutdown(transport_descriptor(&self->base), SHUT_WR) < 0) {
        PyErr_SetFromErrno(PyExc_OSError);
        return -1;
    }
    return 0;
}

static int
note_drained(Stream *self)
{
    Transport *transport = &self->base;
    if (self->drained != NULL && future_resolve(self->drained, Py_None) < 0) {
        return -1;
    }
    if (self->wrote_eof && !transport->closing && shut_down_writing(self) < 0) {
        return transport_fail(transport, "Fatal write error on socket transport");
    }
    return transport_note_drained(transport);
}

static int
write_ready(Stream *self, PyObject *unused)
{
    WriteQueue *queue = &self->queue;
    if (queue->size == 0) {
        return self->base.lost ? 0 : note_drained(self);
    }
    ssize_t sent =
        send_parts(self, queue->parts + queue->head, queue->end - queue->head, queue->size);
    if (sent < 0) {
        return transport_fail_with_errno(&self->base, "Fatal write error on socket transport");
    }
    write_queue_consume(queue, (size_t)sent);
    if (flow_note_progress(&self->base) < 0) {
        return -1;
    }
    return (queue->size > 0 || self->base.lost) ? 0 : note_drained(self);
}
TRANSPORT_JOB(write_ready, "resume_writing");

static COLD int
refuse_write(Stream *self, const char *method)
{
    PyErr_Format(PyExc_RuntimeError,
                 self->wrote_eof ? "Cannot call %s() after write_eof()"
                                 : "unable to %s; sendfile is in progress",
                 method);
    return -1;
}

static int
stream_write(Transport *transport, const Part *parts, size_t count, const char *method)
{
    Stream *self = (Stream *)transport;
    if (unlikely(self->wrote_eof || self->drained != NULL)) {
        return refuse_write(self, method);
    }
    size_t size = parts_size(parts, count);
    if (unlikely(size == 0 || transport->lost)) {
        return size == 0 ? 0 : transport_drop_write(transport, "socket.send() raised exception.");
    }
    ssize_t sent = 0;
    if (likely(self->queue.size == 0)) {
        sent = send_parts(self, parts, count, size);
        if (likely((size_t)sent == size)) {
            return 0;
        }
        if (sent < 0) {
            return transport_fail_with_errno(transport, "Fatal write error on socket transport");
        }
        if (loop_check_open(transport->loop) < 0) {
            return -1;
        }
    }
    bool was_empty = self->queue.size == 0;
    if (write_queue_append(&self->queue, parts, count, (size_t)sent) < 0 ||
        (was_empty && transport_watch_writing(transport, true) < 0)) {
        return transport_fail(transport, "Fatal write error on socket transport");
    }
    return flow_note_growth(transport);
}

static size_t
stream_buffer_size(Transport *transport)
{
    return ((Stream *)transport)->queue.size;
}

static void
stream_discard_buffer(Transport *transport)
{
    write_queue_clear(&((Stream *)transport)->queue);
}

/* A sendfile() in progress must not wait for ever on the closed socket. */
static int
end_sendfile(Transport *transport)
{
    Stream *self = (Stream *)transport;
    if (self->drained == NULL) {
        return 0;
    }
    PyObject *drained = Py_NewRef(self->drained);
    PyObject *error =
        PyObject_CallFunction(PyExc_ConnectionError, "s", "Connection is closed by peer");
    int status = error == NULL ? -1 : future_reject(drained, error);
    Py_XDECREF(error);
    Py_DECREF(drained);
    Entry writer = poller_unwatch(transport->loop, transport->fd, SIDE_WRITE, NULL);
    if (status == 0 && writer.job != NULL) {
        status = turn_run_entry(transport->loop, &writer);
    }
    entry_release(&writer);
    return status;
}

const TransportOps stream_ops = {
    .read_job = &stream_read_job,
    .write_job = &write_ready_job,
    .high_water = DEFAULT_HIGH_WATER,
    .write = stream_write,
    .buffer_size = stream_buffer_size,
    .discard_buffer = stream_discard_buffer,
    .update_reading = transport_update_reading,
    .close = transport_close,
    .abort = transport_abort,
    .find_extra = transport_find_extra,
    .after_release = end_sendfile,
};

Transport *
stream_new(Loop *loop, PyObject *protocol, PyObject *context)
{
    return transport_new(StreamType, &stream_ops, loop, protocol, context);
}

int
stream_start(Transport *stream, PyObject *server, PyObject *waiter)
{
    if (stream->family != AF_UNIX) {
        platform_set_nodelay(stream->fd, 1);
    }
    return transport_start(stream, server, waiter);
}

static PyObject *
Loop_open_stream(PyObject *loop, PyObject *args)
{
    PyObject *socket, *protocol, *waiter, *extra, *server, *context;
    if (!PyArg_ParseTuple(args, "O!OOOOO", state.socket, &socket, &protocol, &waiter, &extra,
                          &server, &context)) {
        return NULL;
    }
    Transport *stream = stream_new((Loop *)loop, protocol, context);
    if (stream != NULL && (transport_adopt_socket(stream, socket, extra) < 0 ||
                           stream_start(stream, server, waiter) < 0)) {
        Py_CLEAR(stream);
    }
    return (PyObject *)stream;
}

PyMethodDef stream_loop_methods[] = {
    {"_open_stream", Loop_open_stream, METH_VARARGS, NULL},
    {0},
};

static PyObject *
Stream_write_eof(Stream *self, PyObject *unused)
{
    if (self->base.closing || self->wrote_eof) {
        return Py_NewRef(Py_None);
    }
    self->wrote_eof = true;
    return none_or_error(self->queue.size > 0 ? 0 : shut_down_writing(self));
}
LOCKED_METHOD(Stream_write_eof)

PyObject *
stream_can_write_eof(PyObject *self, PyObject *unused)
{
    return Py_NewRef(Py_True);
}

/* Refuse writes, and let others watch the socket. Returns a future for the queue to empty. */
static PyObject *
Stream_lend_socket(Stream *self, PyObject *unused)
{
    PyObject *drained = future_create(self->base.loop);
    if (drained == NULL || (self->queue.size == 0 && future_resolve(drained, Py_None) < 0)) {
        Py_XDECREF(drained);
        return NULL;
    }
    if (self->drained != NULL) {
        Py_DECREF(drained);
        return PyErr_Format(PyExc_RuntimeError, "sendfile is already in progress");
    }
    self->drained = Py_NewRef(drained);
    poller_unclaim(self->base.loop, self->base.fd, (PyObject *)self);
    return drained;
}
LOCKED_METHOD(Stream_lend_socket)

static PyObject *
Stream_reclaim_socket(Stream *self, PyObject *unused)
{
    if (!self->base.closing) {
        poller_claim(self->base.loop, self->base.fd, (PyObject *)self);
    }
    Py_CLEAR(self->drained);
    return Py_NewRef(Py_None);
}
LOCKED_METHOD(Stream_reclaim_socket)

static PyMethodDef stream_methods[] = {
    {"write_eof", Stream_write_eof_locked, METH_NOARGS, "write_eof($self, /)\n--\n\n"},
    {"can_write_eof", stream_can_write_eof, METH_NOARGS, "can_write_eof($self, /)\n--\n\n"},
    {"_lend_socket", Stream_lend_socket_locked, METH_NOARGS, NULL},
    {"_reclaim_socket", Stream_reclaim_socket_locked, METH_NOARGS, NULL},
    {0},
};

static int
Stream_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((Stream *)self)->drained);
    return transport_traverse(self, visit, arg);
}

static int
Stream_clear(PyObject *self)
{
    Py_CLEAR(((Stream *)self)->drained);
    return transport_clear(self);
}

int
stream_init_type(void)
{
    StreamType = transport_create_type(&(TransportKind){
        .name = "aioev._core.StreamTransport",
        .size = sizeof(Stream),
        .bases = state.FlowControlMixin,
        .methods = {transport_reading_methods, flow_methods, writing_methods, stream_methods},
        .sendfile_mode = "TRY_NATIVE",
        .traverse = Stream_traverse,
        .clear = Stream_clear,
    });
    return StreamType == NULL ? -1 : 0;
}
