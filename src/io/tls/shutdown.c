/* The end of a TLS session: our close_notify, and the wait for the peer's.
 *
 * Data that crosses our close_notify makes OpenSSL fail, which ends the connection at once, as on
 * asyncio. That would also lose whatever has yet to leave. So if anything had not left by close(),
 * such data is dropped instead: until all has left, and then for a moment in which the peer can
 * read it. Closing a socket that still receives resets the connection. A peer that only streams,
 * and takes none of what waits, gets asyncio's failure after all. */
#include "io/batch.h"
#include "io/tls/layer.h"
#include "support/calls.h"

int
tls_begin_shutdown(Tls *self, TlsPhase phase)
{
    if (batch_send_held(&self->base) < 0 || self->phase != TLS_OPEN) {
        return PyErr_Occurred() ? -1 : 0;
    }
    /* After a bare end of file, asyncio's transport is closing only once the one below is. */
    if (phase == TLS_LAST_READ || self->told_of_eof) {
        transport_advance(&self->base, TRANSPORT_CLOSING);
    }
    self->phase = phase;
    self->drops_input = tls_unsent_size(self) > 0;
    if (tls_tell_timing(self, STR(begin_shutdown)) == 0) {
        return 0;
    }
    /* A second close() would do nothing, so nothing else would end the connection. */
    return self->base.loop->open ? transport_fail(&self->base, "Fatal error on transport") : -1;
}

int
tls_release_session(Tls *self)
{
    if (!self->closed_again || self->below != NULL || self->session.is_busy) {
        return 0;
    }
    tls_session_clear(&self->session);
    int status = PyDict_SetItemString(self->base.extra, "ssl_object", Py_None);
    return status < 0 ? -1 : PyDict_SetItemString(self->base.extra, "sslcontext", Py_None);
}

int
tls_close(Transport *transport)
{
    Tls *self = (Tls *)transport;
    if (self->phase != TLS_OPEN) {
        self->closed_again = transport_is_closing(transport) && self->was_open;
        transport_advance(transport, TRANSPORT_CLOSING);
        return self->phase < TLS_OPEN ? tls_abort(transport, NULL) : tls_release_session(self);
    }
    return tls_begin_shutdown(self, TLS_LAST_READ) < 0 ? -1 : tls_make_progress(self);
}

int
tls_linger(Tls *self)
{
    bool has_begun = self->lingers;
    self->lingers = true;
    return has_begun ? 0 : tls_tell_timing(self, STR(linger));
}

static int
drop_input(Tls *self)
{
    char unwanted[RECORD_SIZE];
    Py_ssize_t count;
    size_t dropped = 0;
    while ((count = tls_session_read(&self->session, unwanted, sizeof unwanted)) > 0) {
        dropped += (size_t)count;
    }
    if (count == -1 || dropped == 0) {
        return count == -1 ? -1 : 0;
    }
    if (tls_unsent_size(self) == 0) {
        return tls_linger(self);
    }
    PyObject *size = PyLong_FromSize_t(dropped);
    int is_deaf =
        size ? result_is_true(call_method(STR(is_peer_deaf), self->timing, (PyObject *)self, size))
             : -1;
    Py_XDECREF(size);
    self->drops_input = is_deaf == 0;
    return status_of(is_deaf);
}

static int
close_below(Tls *self, PyObject *unused)
{
    int status;
    CALL_BELOW(self, status, below->ops->close(below));
    return status;
}
TRANSPORT_JOB(close_below, "close");

static int
complete_shutdown(Tls *self)
{
    self->phase = TLS_FINISHED;
    bool failed = tls_tell_timing(self, STR(stop_timer)) < 0 || tls_tell_of_eof(self) < 0;
    if (failed && !error_leaves_loop()) {
        return -1;
    }
    PyObject *interrupt = PyErr_GetRaisedException();
    if (self->below != NULL) {
        transport_schedule(&self->base, &close_below_job, NULL);
    }
    return error_restore(interrupt);
}

int
tls_shut_down(Tls *self)
{
    assert(self->phase == TLS_SHUTTING_DOWN);
    if ((self->drops_input && drop_input(self) < 0) || tls_flush(self) < 0) {
        return -1;
    }
    int status = 0;
    if (!self->peer_eof && self->phase == TLS_SHUTTING_DOWN) {
        status =
            self->backlog.size > 0 ? TLS_AGAIN : tls_session_advance(&self->session, STR(unwrap));
    }
    if (status == -1 || tls_flush(self) < 0) {
        return -1;
    }
    return (status == TLS_AGAIN || self->phase != TLS_SHUTTING_DOWN) ? 0 : complete_shutdown(self);
}
