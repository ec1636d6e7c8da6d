#include "io/stream.h"

#include "io/batch.h"
#include "io/deliver.h"
#include "io/flow.h"
#include "io/transfer.h"
#include "io/transport_type.h"
#include "io/write_methods.h"
#include "loop/turn.h"
#include "support/calls.h"
#include "task/future.h"

PyTypeObject *StreamType;

static int
receive_eof(Transport *transport)
{
    int keep_open = transport_log(transport, "%r received EOF") < 0 ? -1 : deliver_eof(transport);
    if (keep_open < 0) {
        return transport_fail(transport, "Fatal error: protocol.eof_received() call failed.");
    }
    return keep_open ? transport_stop_reading(transport)
                     : discard_result(call_method(STR(close), (PyObject *)transport));
}

static int
read_ready(Transport *transport)
{
    static const char *const messages[] = {
        [READ_FAILED] = "Fatal read error on socket transport",
        [GET_BUFFER_FAILED] = "Fatal error: protocol.get_buffer() call failed.",
        [BUFFER_UPDATED_FAILED] = "Fatal error: protocol.buffer_updated() call failed.",
        [DATA_RECEIVED_FAILED] = "Fatal error: protocol.data_received() call failed.",
    };
    ReadOutcome outcome = transfer_receive(transport);
    if (likely(outcome == READ_DONE)) {
        return 0;
    }
    return outcome == READ_EOF ? receive_eof(transport)
                               : transport_fail(transport, messages[outcome]);
}
TRANSPORT_READ_JOB(read_ready, "data_received");

static COLD int
fail_to_write(Transport *transport)
{
    return transport_fail(transport, transport_has_socket(transport)
                                         ? "Fatal write error on socket transport"
                                         : "Fatal write error on pipe transport");
}

static int
shut_down_writing(Stream *self)
{
    return discard_result(
        transport_call_socket(&self->base, "shutdown", Py_BuildValue("(i)", SHUT_WR)));
}

static int
note_drained(Stream *self)
{
    Transport *transport = &self->base;
    if (self->drained != NULL && future_resolve(self->drained, Py_None) < 0) {
        return -1;
    }
    if (self->wrote_eof && !transport_is_closing(transport) && shut_down_writing(self) < 0) {
        return fail_to_write(transport);
    }
    return transport_note_drained(transport);
}

static int
send_queued(Stream *self)
{
    Transport *transport = &self->base;
    WriteQueue *queue = &self->queue;
    if (queue->size == 0 && poller_job(transport->loop, transport->fd, SIDE_WRITE) == NULL) {
        return 0; /* The queue has drained since this job was queued. */
    }
    if (queue->size > 0 && !transport_is_lost(transport)) {
        Py_ssize_t sent = transfer_send(transport, write_queue_parts(queue),
                                        write_queue_count(queue), queue->size, FROM_QUEUE);
        if (sent < 0) {
            return fail_to_write(transport);
        }
        /* A patched send() may have aborted the transport, which empties the queue. */
        write_queue_consume(queue, Py_MIN((size_t)sent, queue->size));
        if (!transport_is_lost(transport) && flow_note_progress(transport) < 0) {
            return -1;
        }
    }
    return (queue->size > 0 || transport_is_lost(transport)) ? 0 : note_drained(self);
}

static int
write_ready(Stream *self, PyObject *unused)
{
    bool has_tried = self->queue.size > 0 && self->retry_turn == self->base.loop->stats.turns;
    return has_tried ? 0 : send_queued(self);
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
    if (unlikely(size == 0 || transport_is_lost(transport))) {
        return size == 0 ? 0 : transport_drop_write(transport, "socket.send() raised exception.");
    }
    bool is_lines = strcmp(method, "writelines") == 0;
    Py_ssize_t sent = 0;
    if (likely(self->queue.size == 0)) {
        sent =
            transfer_send(transport, parts, count, size, is_lines ? FROM_WRITELINES : FROM_WRITE);
        if (likely((size_t)sent == size)) {
            return 0;
        }
        if (sent < 0) {
            return fail_to_write(transport);
        }
        if (transport_is_lost(transport) || loop_check_open(transport->loop) < 0) {
            return transport_is_lost(transport) ? 0 : -1;
        }
    }
    bool was_empty = self->queue.size == 0;
    if (write_queue_append(&self->queue, parts, count, (size_t)sent) < 0 ||
        (was_empty && transport_watch_writing(transport, true) < 0)) {
        return fail_to_write(transport);
    }
    /* From 3.12, asyncio's writelines() tries the socket again, in place of this turn's job. */
    if (PYTHON_3_12 && is_lines && !was_empty && transport_has_socket(transport)) {
        self->retry_turn = transport->loop->stats.turns;
        if (send_queued(self) < 0) {
            return -1;
        }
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
    .read_job = &read_ready_guarded_job,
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
    stream->may_hold_writes = true;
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
    if (batch_send_held(&self->base) < 0) {
        return NULL;
    }
    if (transport_is_closing(&self->base) || self->wrote_eof) {
        return Py_NewRef(Py_None);
    }
    self->wrote_eof = true;
    self->base.may_hold_writes = false; /* They are to be refused. */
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
    PyObject *drained = batch_send_held(&self->base) < 0 ? NULL : future_create(self->base.loop);
    if (drained == NULL || (self->queue.size == 0 && future_resolve(drained, Py_None) < 0)) {
        Py_XDECREF(drained);
        return NULL;
    }
    if (self->drained != NULL) {
        Py_DECREF(drained);
        return PyErr_Format(PyExc_RuntimeError, "sendfile is already in progress");
    }
    self->drained = Py_NewRef(drained);
    self->base.may_hold_writes = false;
    poller_unclaim(self->base.loop, self->base.fd, (PyObject *)self);
    return drained;
}
LOCKED_METHOD(Stream_lend_socket)

static PyObject *
Stream_reclaim_socket(Stream *self, PyObject *unused)
{
    if (!transport_is_closing(&self->base)) {
        poller_claim(self->base.loop, self->base.fd, (PyObject *)self);
    }
    self->base.may_hold_writes = !self->wrote_eof;
    Py_CLEAR(self->drained);
    return Py_NewRef(Py_None);
}
LOCKED_METHOD(Stream_reclaim_socket)

static PyMethodDef stream_methods[] = {
    {"write_eof", Stream_write_eof_locked, METH_NOARGS, "write_eof($self, /)\n--\n\n"},
    {"can_write_eof", stream_can_write_eof, METH_NOARGS, "can_write_eof($self, /)\n--\n\n"},
    {"_make_empty_waiter", Stream_lend_socket_locked, METH_NOARGS, NULL},
    {"_reset_empty_waiter", Stream_reclaim_socket_locked, METH_NOARGS, NULL},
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
        .methods = {transport_reading_methods, flow_methods, write_methods, stream_methods},
        .sendfile_mode = "TRY_NATIVE",
        .traverse = Stream_traverse,
        .clear = Stream_clear,
    });
    return StreamType == NULL ? -1 : 0;
}
