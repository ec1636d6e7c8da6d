/* The TLS transport's way from one phase to the next. Each event comes in the turn in which
 * asyncio's SSLProtocol would give it. */
#include "io/batch.h"
#include "io/tls/layer.h"
#include "support/calls.h"

int
tls_tell_timing(Tls *self, PyObject *method)
{
    return discard_result(call_method(method, self->timing, (PyObject *)self));
}

static void
finish(Tls *self)
{
    transport_advance(&self->base, TRANSPORT_CLOSING);
    self->phase = TLS_FINISHED;
    write_queue_clear(&self->backlog);
}

int
tls_abort(Transport *transport, PyObject *exception)
{
    Tls *self = (Tls *)transport;
    finish(self);
    int status;
    CALL_BELOW(self, status, below->ops->abort(below, exception));
    return status;
}

/* The alert tells the peer why it was refused (python/cpython#98078). */
int
tls_fail(Tls *self, const char *message)
{
    if (error_leaves_loop()) {
        return -1;
    }
    bool has_alert = self->phase < TLS_SHUTTING_DOWN && tls_session_raised_ssl_error();
    PyObject *exception = PyErr_GetRaisedException();
    int status = batch_send_held(&self->base);
    finish(self);
    if (status == 0 && has_alert) {
        tls_send_output(self);
    }
    error_restore(exception);
    return transport_fail(&self->base, message);
}

static int
run_phases(Tls *self)
{
    if (self->phase == TLS_HANDSHAKING && tls_shake_hands(self) < 0) {
        return -1;
    }
    /* After the end of file, asyncio's close() waits for a paused protocol to take the rest. */
    if (self->phase == TLS_LAST_READ && self->peer_eof && self->base.reading_paused &&
        tls_buffers_input_size(&self->session.buffers) > 0) {
        return tls_linger(self);
    }
    if ((self->phase == TLS_OPEN || self->phase == TLS_LAST_READ) && tls_read(self) < 0) {
        return -1;
    }
    if (self->phase == TLS_LAST_READ) {
        self->phase = TLS_SHUTTING_DOWN;
    }
    if (self->phase == TLS_SHUTTING_DOWN && tls_shut_down(self) < 0) {
        return -1;
    }
    return tls_limit_input(self);
}

int
tls_make_progress(Tls *self)
{
    if (unlikely(self->session.is_busy)) {
        return tls_schedule_progress(self);
    }
    /* Held writes go first, since the input may end the session. */
    if (likely(batch_send_held(&self->base) == 0 && run_phases(self) == 0)) {
        return 0;
    }
    if (PyErr_ExceptionMatches(PyExc_Exception)) {
        return tls_fail(self, "Fatal error on SSL protocol");
    }
    if (!error_leaves_loop()) {
        return transport_fail(&self->base, FAILED_BELOW);
    }
    PyObject *exception = PyErr_GetRaisedException();
    tls_schedule_progress(self); /* for when the loop runs again */
    return error_restore(exception);
}

static int
carry_on(Tls *self, PyObject *unused)
{
    return tls_make_progress(self);
}
TRANSPORT_JOB(carry_on, "data_received");

int
tls_schedule_progress(Tls *self)
{
    return transport_schedule(&self->base, &carry_on_job, NULL);
}

static int
note_lost(Tls *self, PyObject *reason)
{
    Transport *transport = &self->base;
    finish(self);
    /* start_tls() takes a connected protocol over, which still has to hear of the end. */
    bool is_connected = self->was_open || transport->delivery == DELIVER_TO_TLS ||
                        (!self->announces && self->below != NULL);
    Py_CLEAR(self->below);
    int status =
        is_connected ? transport_schedule_loss(transport, reason) : transport_release(transport);
    if (status < 0 || tls_tell_timing(self, STR(stop_timer)) < 0 || tls_release_session(self) < 0) {
        return -1;
    }
    bool is_reset = reason == NULL && self->announces; /* start_tls() then returns None. */
    return tls_wake_waiter(self, is_reset ? PyExc_ConnectionResetError : reason);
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

static int
begin(Tls *self, PyObject *unused)
{
    return self->phase == TLS_NOT_STARTED ? tls_begin_handshake(self) : 0;
}
TRANSPORT_JOB(begin, "connection_made");

int
tls_start(Tls *self, Transport *below)
{
    assert(self->phase == TLS_NOT_STARTED && self->below == NULL);
    /* After start_tls(), nothing is read until the handshake has begun. */
    if (batch_send_held(below) < 0 ||
        (!self->announces && transport_pause_reading(below, true) < 0)) {
        return -1;
    }
    if (transport_is_released(below)) {
        return note_lost(self, NULL);
    }
    if (transport_schedule(&self->base, &begin_job, NULL) < 0) {
        return -1;
    }
    self->below = (Transport *)Py_NewRef(below);
    self->base.writing_paused = below->writing_paused;
    below->delivery = DELIVER_TO_TLS;
    Py_SETREF(below->protocol, Py_NewRef(self));
    return 0;
}
