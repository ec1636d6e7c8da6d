#include "io/transport.h"

#include "io/batch.h"
#include "loop/scratch.h"
#include "loop/watch.h"
#include "support/calls.h"
#include "task/future.h"

int
transport_set_protocol(Transport *self, PyObject *protocol)
{
    int is_buffered = PyObject_IsInstance(protocol, state.BufferedProtocol);
    if (is_buffered < 0) {
        return -1;
    }
    self->delivery = is_buffered ? DELIVER_INTO_BUFFER : DELIVER_BYTES;
    Py_SETREF(self->protocol, Py_NewRef(protocol));
    return 0;
}

Transport *
transport_new(PyTypeObject *type, const TransportOps *ops, Loop *loop, PyObject *protocol,
              PyObject *context)
{
    Transport *self = (Transport *)PyType_GenericAlloc(type, 0);
    if (self == NULL) {
        return NULL;
    }
    self->ops = ops;
    self->loop = (Loop *)Py_NewRef(loop);
    self->protocol = Py_NewRef(Py_None);
    self->fd = -1;
    self->max_size = SCRATCH_SIZE;
    self->first_read_turn = NOT_WATCHING;
    self->high_water = ops->high_water;
    self->low_water = ops->high_water / 4;
    self->context = null_if_none(context) ? Py_NewRef(context) : PyContext_CopyCurrent();
    if (self->context == NULL || transport_set_protocol(self, protocol) < 0) {
        Py_CLEAR(self);
    }
    return self;
}

int
transport_schedule(Transport *self, const Job *job, PyObject *arg)
{
    if (loop_check_open(self->loop) < 0 ||
        (unlikely(self->loop->debug) &&
         discard_result(call_method(STR(_check_thread), (PyObject *)self->loop)) < 0)) {
        return -1;
    }
    return loop_push(self->loop, job, (PyObject *)self, arg, self->context);
}

/* From 3.13, a server keeps a set of its transports; before, only their number. */
static int
tell_server(Transport *self, PyObject *server, PyObject *method)
{
    PyObject *args[] = {server, (PyObject *)self};
    return discard_result(PyObject_VectorcallMethod(method, args, PYTHON_3_13 ? 2 : 1, NULL));
}

/* It may have closed since accept(). asyncio then drops the connection too, but by a failed
 * assertion that leaves the socket to the collector (python/cpython#109564). */
static int
join_server(Transport *self, PyObject *server)
{
    PyObject *sockets = PyObject_GetAttr(server, STR(_sockets));
    bool has_closed = sockets == Py_None;
    if (discard_result(sockets) < 0) {
        return -1;
    }
    if (has_closed) {
        return transport_set_protocol(self, state.no_protocol) < 0 ? -1
                                                                   : transport_abort(self, NULL);
    }
    int status = tell_server(self, server, STR(_attach));
    self->server = status == 0 ? Py_NewRef(server) : NULL;
    return status;
}

static int
announce(PyObject *self, PyObject *method)
{
    Transport *transport = (Transport *)self;
    if (transport_is_released(transport) || discard_result(call_function(method, self)) == 0) {
        return 0;
    }
    return handle_report_failure(transport->loop, method, &self, 1, NULL);
}
TRANSPORT_JOB(announce, "connection_made");

static int
start_reading(Transport *self, PyObject *waiter)
{
    if (transport_update_reading(self) < 0 &&
        transport_fail(self, "Fatal error on transport") < 0) {
        return -1;
    }
    return waiter == NULL ? 0 : future_resolve(waiter, Py_None);
}
TRANSPORT_JOB(start_reading, "connection_made");

/* Two jobs, so that reading starts even while connection_made() runs the loop, or after it has
 * raised an interrupt. */
static int
schedule_start(Transport *self, PyObject *waiter)
{
    PyObject *protocol = Py_NewRef(self->protocol);
    PyObject *method = PyObject_GetAttr(protocol, STR(connection_made));
    int status = method == NULL ? -1 : transport_schedule(self, &announce_job, method);
    Py_XDECREF(method);
    Py_DECREF(protocol);
    return status < 0 ? -1 : transport_schedule(self, &start_reading_job, waiter);
}

int
transport_start(Transport *self, PyObject *server, PyObject *waiter)
{
    assert(self->fd >= 0 && self->server == NULL);
    int status = poller_reserve(self->loop, self->fd);
    if (status == 0 && null_if_none(server) != NULL) {
        status = join_server(self, server);
    }
    if (status < 0 || schedule_start(self, null_if_none(waiter)) < 0) {
        PyObject *exception = PyErr_GetRaisedException();
        if (self->file != NULL) {
            Py_CLEAR(self->file);
            self->fd = -1;
        }
        transport_release(self);
        return error_restore(exception);
    }
    if (transport_has_socket(self) &&
        !transport_is_closing(self)) { /* asyncio lets others watch a pipe. */
        poller_claim(self->loop, self->fd, (PyObject *)self);
    }
    return 0;
}

int
transport_stop_reading(Transport *self)
{
    self->first_read_turn = NOT_WATCHING;
    return status_of(watch_remove(self->loop, self->fd, SIDE_READ, (PyObject *)self));
}

int
transport_update_reading(Transport *self)
{
    if (self->reading_paused || transport_is_closing(self)) {
        return transport_stop_reading(self);
    }
    self->first_read_turn = Py_MIN(self->first_read_turn, self->loop->stats.turns + 1);
    return watch_set(self->loop, self->fd, SIDE_READ, self->ops->read_job, (PyObject *)self,
                     self->context);
}

int
transport_pause_reading(Transport *self, bool paused)
{
    if (transport_is_closing(self) || self->reading_paused == paused) {
        return 0;
    }
    self->reading_paused = paused;
    if (self->ops->update_reading(self) < 0) {
        return -1;
    }
    return transport_log(self, paused ? "%r pauses reading" : "%r resumes reading");
}

int
transport_watch_writing(Transport *self, bool on)
{
    if (on) {
        assert(!transport_is_lost(self));
        return watch_set(self->loop, self->fd, SIDE_WRITE, self->ops->write_job, (PyObject *)self,
                         self->context);
    }
    return status_of(watch_remove(self->loop, self->fd, SIDE_WRITE, (PyObject *)self));
}

int
transport_release(Transport *self)
{
    if (transport_is_released(self)) {
        return 0;
    }
    transport_advance(self, TRANSPORT_RELEASED);
    self->first_read_turn = NOT_WATCHING;
    poller_unclaim(self->loop, self->fd, (PyObject *)self);
    int status = transport_close_descriptor(self);
    PyObject *exception = status < 0 ? PyErr_GetRaisedException() : NULL;
    self->delivery = DELIVER_BYTES;
    Py_SETREF(self->protocol, Py_NewRef(Py_None));
    Py_CLEAR(self->context);
    PyObject *server = self->server;
    self->server = NULL;
    status = server == NULL ? 0 : tell_server(self, server, STR(_detach));
    Py_XDECREF(server);
    if (status == 0 && self->ops->after_release != NULL) {
        self->ops->after_release(self);
    }
    return error_restore(exception);
}

static int
finish(Transport *self, PyObject *reason)
{
    assert(transport_is_lost(self));
    if (transport_is_released(self)) {
        return 0;
    }
    int status = 0;
    if (self->delivery == DELIVER_TO_TLS) {
        status = ((Transport *)self->protocol)->ops->note_lost(self->protocol, reason);
    } else {
        status = discard_result(
            transport_call(self, STR(connection_lost), reason == NULL ? Py_None : reason));
    }
    PyObject *exception = status < 0 ? PyErr_GetRaisedException() : NULL;
    transport_release(self);
    return error_restore(exception);
}
TRANSPORT_JOB(finish, "connection_lost");

int
transport_schedule_loss(Transport *self, PyObject *reason)
{
    if (transport_schedule(self, &finish_job, reason) < 0) {
        return -1;
    }
    transport_advance(self, TRANSPORT_LOST);
    return 0;
}

static int
begin_closing(Transport *self)
{
    transport_advance(self, TRANSPORT_CLOSING);
    poller_unclaim(self->loop, self->fd, (PyObject *)self);
    return transport_stop_reading(self);
}

int
transport_close(Transport *self)
{
    if (batch_send_held(self) < 0) {
        return -1;
    }
    if (transport_is_closing(self)) {
        return 0;
    }
    if (begin_closing(self) < 0) {
        return -1;
    }
    return self->ops->buffer_size(self) > 0 ? 0 : transport_abort(self, NULL);
}

int
transport_abort(Transport *self, PyObject *exception)
{
    if (transport_is_lost(self)) {
        return 0;
    }
    self->ops->discard_buffer(self);
    if (begin_closing(self) < 0 || transport_watch_writing(self, false) < 0) {
        return -1;
    }
    return transport_schedule_loss(self, exception);
}

int
transport_note_drained(Transport *self)
{
    if (transport_watch_writing(self, false) < 0) {
        return -1;
    }
    if (!transport_is_closing(self) || transport_is_lost(self)) {
        return 0;
    }
    transport_advance(self, TRANSPORT_LOST);
    /* It still reads if the program only set `_closing`. */
    return transport_stop_reading(self) < 0 ? -1 : finish(self, NULL);
}

int
transport_send_held_and_abort(Transport *self, PyObject *exception)
{
    PyObject *interrupt = batch_send_held(self) < 0 ? PyErr_GetRaisedException() : NULL;
    self->ops->abort(self, exception);
    return error_restore(interrupt);
}
