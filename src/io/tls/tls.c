/* The TLS transport's life: handshake, reading, shutdown. */
#include "io/tls/tls.h"

#include "io/deliver.h"
#include "io/tls/layer.h"
#include "loop/schedule.h"
#include "support/calls.h"
#include "task/future.h"

static int
cancel_timer(Tls *self)
{
    PyObject *timer = self->timer;
    self->timer = NULL;
    int status = timer == NULL ? 0 : discard_result(call_method(STR(cancel), timer));
    Py_XDECREF(timer);
    return status;
}

static int
set_timer(Tls *self, PyObject *seconds)
{
    PyObject *callback = PyObject_GetAttr((PyObject *)self, STR(_on_timeout));
    if (callback == NULL) {
        return -1;
    }
    PyObject *timer = schedule_later(self->base.loop, seconds, callback, NULL, 0, NULL);
    Py_DECREF(callback);
    Py_XSETREF(self->timer, timer);
    return timer == NULL ? -1 : 0;
}

int
tls_abort(Transport *transport, PyObject *exception)
{
    Tls *self = (Tls *)transport;
    transport_advance(transport, TRANSPORT_CLOSING);
    self->phase = FINISHED;
    write_queue_clear(&self->backlog);
    int status;
    CALL_BELOW(self, status, below->ops->abort(below, exception));
    return status;
}

/* `exception` is NULL for success. */
static int
wake_waiter(Tls *self, PyObject *exception)
{
    PyObject *waiter = self->waiter;
    if (waiter == NULL) {
        return 0;
    }
    self->waiter = NULL;
    int status =
        exception == NULL ? future_resolve(waiter, Py_None) : future_reject(waiter, exception);
    Py_DECREF(waiter);
    return status;
}

static int
store_session_details(Tls *self)
{
    PyObject *ssl_object = self->session.ssl_object, *extra = self->base.extra;
    PyObject *keys[] = {STR(peercert), STR(cipher), STR(compression)};
    PyObject *methods[] = {STR(getpeercert), STR(cipher), STR(compression)};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        PyObject *value = call_method(methods[i], ssl_object);
        int status = value == NULL ? -1 : PyDict_SetItem(extra, keys[i], value);
        Py_XDECREF(value);
        if (status < 0) {
            return -1;
        }
    }
    return PyDict_SetItem(extra, STR(ssl_object), ssl_object);
}

/* As in asyncio, the peer gets no alert: the connection is simply dropped. */
static int
fail_handshake(Tls *self)
{
    if (error_leaves_loop()) {
        return -1;
    }
    PyObject *exception = PyErr_GetRaisedException();
    PyErr_SetRaisedException(Py_NewRef(exception));
    /* Of ssl's errors, only CertificateError is a ValueError. */
    int status =
        transport_fail(&self->base, PyErr_ExceptionMatches(PyExc_ValueError)
                                        ? "SSL handshake failed on verifying the certificate"
                                        : "SSL handshake failed");
    if (status == 0) {
        status = wake_waiter(self, exception);
    }
    Py_DECREF(exception);
    return status;
}

static int
shake_hands(Tls *self)
{
    int status = tls_session_advance(&self->session, STR(do_handshake));
    if (self->phase != HANDSHAKING) { /* A callback of the context has closed it. */
        return status == -1 ? -1 : 0;
    }
    if (status == TLS_AGAIN && !self->peer_eof) {
        return tls_flush(self);
    }
    if (status == TLS_AGAIN) {
        PyErr_SetNone(PyExc_ConnectionResetError);
    }
    if (status < 0 || cancel_timer(self) < 0 || store_session_details(self) < 0) {
        return fail_handshake(self);
    }
    if (transport_log(&self->base, "%r: SSL handshake finished") < 0 ||
        self->phase != HANDSHAKING) {
        return PyErr_Occurred() ? -1 : 0;
    }
    self->phase = OPEN;
    self->was_open = true;
    if (self->announces &&
        discard_result(transport_call(&self->base, STR(connection_made), (PyObject *)self)) < 0 &&
        !error_leaves_loop()) {
        return -1;
    }
    PyObject *interrupt = PyErr_GetRaisedException();
    wake_waiter(self, NULL);
    return error_restore(interrupt);
}

/* Fill the buffer with records. `*outcome` is what stopped that: see tls_session_read(). */
static size_t
decrypt(Tls *self, char *buffer, size_t size, Py_ssize_t *outcome)
{
    size_t filled = 0;
    while (filled < size &&
           (*outcome = tls_session_read(&self->session, buffer + filled, size - filled)) > 0) {
        filled += (size_t)*outcome;
    }
    return filled;
}

/* One call to the protocol, with as much as there is. Returns the outcome of the last read. */
static Py_ssize_t
deliver_once(Tls *self)
{
    Transport *transport = &self->base;
    Py_ssize_t outcome = TLS_AGAIN;
    Py_buffer view = {.len = READ_SIZE};
    bool is_buffered = transport->delivery == DELIVER_INTO_BUFFER;
    if (is_buffered) {
        Py_ssize_t hint = (Py_ssize_t)tls_buffers_input_size(&self->session.buffers);
        if (deliver_get_buffer(transport, hint, &view) < 0) {
            return -1;
        }
    } else {
        view.buf = loop_scratch(transport->loop, SCRATCH_DECRYPTED);
        if (view.buf == NULL) {
            return -1;
        }
    }
    size_t size = self->phase == OPEN ? decrypt(self, view.buf, (size_t)view.len, &outcome) : 0;
    /* Records that came before a bad one are good. */
    PyObject *exception = unlikely(outcome == -1) ? PyErr_GetRaisedException() : NULL;
    int status = is_buffered ? deliver_filled(transport, &view, (Py_ssize_t)size)
                 : size > 0  ? deliver_bytes(transport, view.buf, size)
                             : 0;
    return unlikely(status < 0 || exception != NULL) ? error_restore(exception) : outcome;
}

static int
tell_of_eof(Tls *self)
{
    if (self->told_of_eof) {
        return 0;
    }
    self->told_of_eof = true;
    int keep_open = deliver_eof(&self->base);
    if (keep_open < 0) {
        return transport_fail(&self->base, "Error calling eof_received()");
    }
    if (!keep_open || self->base.delivery == DELIVER_TO_TLS) {
        return 0;
    }
    return discard_result(
        PyObject_CallMethod(state.logger, "warning", "s",
                            "returning true from eof_received() has no effect when using ssl"));
}

static int
begin_shutdown(Tls *self)
{
    transport_advance(&self->base, TRANSPORT_CLOSING);
    self->phase = SHUTTING_DOWN;
    self->unsent_at_timer = tls_unsent_size(self);
    if (set_timer(self, self->shutdown_timeout) == 0) {
        return 0;
    }
    /* A second close() would do nothing, so nothing else would end the connection. */
    return self->base.loop->open ? transport_fail(&self->base, "Fatal error on transport") : -1;
}

static int schedule_progress(Tls *self);

static int
read_records(Tls *self)
{
    const ReadyQueue *ready = &self->base.loop->ready;
    size_t queued = ready->length;
    Py_ssize_t outcome = 1;
    while (outcome > 0 && self->phase == OPEN && !self->base.reading_paused) {
        /* As in asyncio, a task that a full buffer wakes runs before the buffer is filled again. */
        if (unlikely(ready->length != queued)) {
            return schedule_progress(self) < 0 ? -1 : tls_flush(self);
        }
        outcome = deliver_once(self);
    }
    if (outcome == -1 || self->phase != OPEN) {
        return outcome == -1 ? -1 : 0;
    }
    if (tls_flush(self) < 0) { /* Reading can call for replies. */
        return -1;
    }
    if (likely(outcome != 0 && (outcome != TLS_AGAIN || !self->peer_eof))) {
        return 0;
    }
    if (tell_of_eof(self) < 0) {
        return -1;
    }
    return self->phase == OPEN ? begin_shutdown(self) : 0;
}

/* Data that crosses our close_notify is dropped. If OpenSSL met it in the shutdown it would fail,
 * and the abort would lose what is still to be sent. */
static int
discard_input(Tls *self)
{
    char unwanted[RECORD_SIZE];
    Py_ssize_t count;
    while ((count = tls_session_read(&self->session, unwanted, sizeof unwanted)) > 0) {
    }
    return count == -1 ? -1 : 0;
}

static int
shut_down(Tls *self)
{
    if (discard_input(self) < 0 || tls_flush(self) < 0) {
        return -1;
    }
    int status = 0;
    if (!self->peer_eof && self->phase == SHUTTING_DOWN) {
        status =
            self->backlog.size > 0 ? TLS_AGAIN : tls_session_advance(&self->session, STR(unwrap));
    }
    if (status == -1 || tls_flush(self) < 0) {
        return -1;
    }
    if (status == TLS_AGAIN || self->phase != SHUTTING_DOWN) {
        return 0;
    }
    self->phase = FINISHED;
    bool failed = cancel_timer(self) < 0 || tell_of_eof(self) < 0;
    if (failed && !error_leaves_loop()) {
        return -1;
    }
    PyObject *interrupt = PyErr_GetRaisedException();
    CALL_BELOW(self, status, below->ops->close(below));
    return error_restore(interrupt);
}

int
tls_limit_input(Tls *self)
{
    Py_ssize_t held = (Py_ssize_t)tls_buffers_input_size(&self->session.buffers);
    bool pause = self->paused_below ? held > self->read_low_water
                                    : held > 0 && held >= self->read_high_water;
    if (likely(pause == self->paused_below)) {
        return 0;
    }
    self->paused_below = pause;
    int status;
    CALL_BELOW(self, status, transport_pause_reading(below, pause));
    return status;
}

/* Do all that the input and the phase allow. */
static int
make_progress(Tls *self, PyObject *unused)
{
    if (unlikely(self->session.is_busy)) {
        return schedule_progress(self);
    }
    int status = self->phase == HANDSHAKING ? shake_hands(self) : 0;
    if (status == 0 && self->phase == OPEN) {
        status = read_records(self);
    }
    if (status == 0 && self->phase == SHUTTING_DOWN) {
        status = shut_down(self);
    }
    if (likely(status == 0 && tls_limit_input(self) == 0)) {
        return 0;
    }
    if (!error_leaves_loop()) {
        return transport_fail(&self->base, "Fatal error on SSL protocol");
    }
    PyObject *exception = PyErr_GetRaisedException();
    schedule_progress(self); /* for when the loop runs again */
    return error_restore(exception);
}
TRANSPORT_JOB(make_progress, "data_received");

static int
schedule_progress(Tls *self)
{
    return transport_schedule(&self->base, &make_progress_job, NULL);
}

static int
receive(Tls *self, const char *data, size_t size)
{
    TlsBuffers *buffers = &self->session.buffers;
    if (self->phase == FINISHED) {
        return 0;
    }
    /* A layer below has decrypted into the buffer that this one decrypts into. */
    bool can_borrow = self->below != NULL && !Py_IS_TYPE(self->below, TlsType);
    bool stored = tls_buffers_keep_input(buffers) &&
                  (can_borrow || byte_queue_append(&buffers->held_input, data, size));
    int status = 0;
    if (stored) {
        buffers->lent_input = data;
        buffers->lent_size = can_borrow ? size : 0;
        status = make_progress(self, NULL);
        stored = tls_buffers_keep_input(buffers);
    }
    if (unlikely(!stored)) {
        PyErr_NoMemory();
        return -1;
    }
    return status;
}

int
tls_receive(PyObject *tls, const char *data, size_t size)
{
    int status;
    WITH_OBJECT_LOCKED(tls, status = receive((Tls *)tls, data, size));
    return status;
}

int
tls_note_eof(PyObject *tls)
{
    int status;
    Py_BEGIN_CRITICAL_SECTION(tls);
    ((Tls *)tls)->peer_eof = true;
    status = make_progress((Tls *)tls, NULL);
    Py_END_CRITICAL_SECTION();
    return status;
}

static int
note_lost(Tls *self, PyObject *reason)
{
    Transport *transport = &self->base;
    transport_advance(transport, TRANSPORT_CLOSING);
    self->phase = FINISHED;
    write_queue_clear(&self->backlog);
    /* start_tls() takes a connected protocol over, which still has to hear of the end. */
    bool is_connected = self->was_open || transport->delivery == DELIVER_TO_TLS ||
                        (!self->announces && self->below != NULL);
    Py_CLEAR(self->below);
    int status =
        is_connected ? transport_schedule_loss(transport, reason) : transport_release(transport);
    if (status < 0 || cancel_timer(self) < 0) {
        return -1;
    }
    return wake_waiter(self, reason != NULL ? reason : PyExc_ConnectionResetError);
}

int
tls_note_lost(PyObject *tls, PyObject *reason)
{
    Py_INCREF(tls);
    int status;
    WITH_OBJECT_LOCKED(tls, status = note_lost((Tls *)tls, reason));
    Py_DECREF(tls);
    return status;
}

int
tls_close(Transport *transport)
{
    Tls *self = (Tls *)transport;
    if (self->phase != OPEN) {
        return self->phase < OPEN ? tls_abort(transport, NULL) : 0;
    }
    return begin_shutdown(self) < 0 ? -1 : make_progress(self, NULL);
}

int
tls_update_reading(Transport *transport)
{
    return transport->reading_paused ? 0 : schedule_progress((Tls *)transport);
}

int
tls_time_out(Tls *self)
{
    if (self->phase == HANDSHAKING) {
        PyErr_Format(PyExc_ConnectionAbortedError,
                     "SSL handshake is taking longer than %S seconds: aborting the connection",
                     self->handshake_timeout);
    } else if (self->phase != SHUTTING_DOWN) {
        return 0;
    } else if (tls_unsent_size(self) < self->unsent_at_timer) {
        return begin_shutdown(self); /* The peer is slow, not silent: it is still taking data. */
    } else {
        PyErr_SetString(PyExc_TimeoutError, "SSL shutdown timed out");
    }
    return transport_fail(&self->base, "Fatal error on transport");
}

static int
begin_handshake(Tls *self, PyObject *unused)
{
    if (self->phase != NOT_STARTED) {
        return 0;
    }
    self->phase = HANDSHAKING;
    if (set_timer(self, self->handshake_timeout) < 0 ||
        transport_log(&self->base, "%r starts SSL handshake") < 0) {
        return fail_handshake(self);
    }
    return make_progress(self, NULL);
}
TRANSPORT_JOB(begin_handshake, "connection_made");

int
tls_start(Tls *self, Transport *below)
{
    if (transport_is_released(below)) {
        return note_lost(self, NULL);
    }
    if (transport_schedule(&self->base, &begin_handshake_job, NULL) < 0) {
        return -1;
    }
    self->below = (Transport *)Py_NewRef(below);
    self->base.writing_paused = below->writing_paused;
    below->delivery = DELIVER_TO_TLS;
    Py_SETREF(below->protocol, Py_NewRef(self));
    /* Reading may also have stopped at an end of file, which the handshake has to find again. */
    below->reading_paused |= !self->announces;
    return transport_pause_reading(below, false);
}
