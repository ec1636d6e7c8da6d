/* The TLS transport's way up: from the transport below to the protocol. */
#include "io/deliver.h"
#include "io/tls/layer.h"
#include "loop/scratch.h"
#include "support/calls.h"

/* Fill the buffer with records. `*outcome` is what stopped that: see tls_session_read(). */
static size_t
decrypt(Tls *self, char *buffer, size_t size, Py_ssize_t *outcome)
{
    TlsSession *session = &self->session;
    *outcome = tls_session_choose_path(session) < 0 ? -1 : TLS_AGAIN;
    if (*outcome == -1 || self->phase > TLS_LAST_READ || session->is_busy) {
        return 0;
    }
    size_t filled = 0;
    while (filled < size &&
           (*outcome = tls_session_read(session, buffer + filled, size - filled)) > 0) {
        filled += (size_t)*outcome;
    }
    /* What does not fit comes in the next turn. */
    if (*outcome > 0 && tls_schedule_progress(self) < 0) {
        *outcome = -1;
    }
    return filled;
}

/* These two return the outcome of the last read. Records that came before a bad one are good. */

static Py_ssize_t
read_into_protocol(Tls *self)
{
    Py_buffer view;
    Py_ssize_t outcome, hint = (Py_ssize_t)tls_buffers_input_size(&self->session.buffers);
    if (deliver_get_buffer(&self->base, hint, &view) < 0) {
        return -1;
    }
    size_t size = decrypt(self, view.buf, (size_t)view.len, &outcome);
    PyObject *exception = outcome == -1 ? PyErr_GetRaisedException() : NULL;
    int status = deliver_filled(&self->base, &view, (Py_ssize_t)size);
    return unlikely(status < 0 || exception != NULL) ? error_restore(exception) : outcome;
}

static Py_ssize_t
read_and_deliver(Tls *self)
{
    /* Room for all of the input, and for the part of it that ssl has already taken in. */
    size_t room = tls_buffers_input_size(&self->session.buffers) + ((size_t)3 * RECORD_SIZE);
    bool is_large = room > SCRATCH_CAPACITY; /* as after a pause */
    char *buffer = is_large ? PyMem_RawMalloc(room) : scratch_take(self->base.loop);
    if (buffer == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    Py_ssize_t outcome;
    size_t size = decrypt(self, buffer, Py_MAX(room, SCRATCH_CAPACITY), &outcome);
    PyObject *exception = outcome == -1 ? PyErr_GetRaisedException() : NULL;
    int status = size > 0 ? deliver_bytes(&self->base, buffer, size) : 0;
    if (is_large) {
        PyMem_RawFree(buffer);
    } else {
        scratch_give_back(self->base.loop, buffer);
    }
    return unlikely(status < 0 || exception != NULL) ? error_restore(exception) : outcome;
}

int
tls_tell_of_eof(Tls *self)
{
    if (self->told_of_eof || transport_is_lost(&self->base)) {
        return 0;
    }
    self->told_of_eof = true;
    int keep_open = deliver_eof(&self->base);
    if (keep_open < 0 && PyErr_ExceptionMatches(state.CancelledError)) { /* It is not reported. */
        PyObject *exception = PyErr_GetRaisedException();
        int status = transport_send_held_and_abort(&self->base, exception);
        Py_DECREF(exception);
        return status;
    }
    if (keep_open < 0) {
        return tls_fail(self, "Error calling eof_received()");
    }
    if (!keep_open || self->base.delivery == DELIVER_TO_TLS) {
        return 0;
    }
    return discard_result(
        PyObject_CallMethod(state.logger, "warning", "s",
                            "returning true from eof_received() has no effect when using ssl"));
}

int
tls_read(Tls *self)
{
    if (self->base.reading_paused) {
        return tls_flush(self);
    }
    Py_ssize_t outcome = self->base.delivery == DELIVER_INTO_BUFFER ? read_into_protocol(self)
                                                                    : read_and_deliver(self);
    bool said_goodbye = outcome == 0;
    if (outcome == -1 || (said_goodbye && tls_tell_of_eof(self) < 0)) {
        return -1;
    }
    if (self->phase != TLS_FINISHED && tls_flush(self) < 0) { /* Reading can call for replies. */
        return -1;
    }
    /* If the protocol ran the loop meanwhile, more input may have come before the end of file. */
    bool was_cut_off = self->peer_eof && outcome == TLS_AGAIN &&
                       tls_buffers_input_size(&self->session.buffers) == 0;
    bool has_ended = self->phase == TLS_OPEN && (said_goodbye || was_cut_off);
    return unlikely(has_ended) ? tls_begin_shutdown(self, TLS_SHUTTING_DOWN) : 0;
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

int
tls_update_reading(Transport *transport)
{
    return transport->reading_paused ? 0 : tls_schedule_progress((Tls *)transport);
}

/* OpenSSL reads from the caller's memory, and only what is left over is copied. */
static int
receive(Tls *self, const char *data, size_t size)
{
    TlsBuffers *buffers = &self->session.buffers;
    if (self->phase == TLS_FINISHED) {
        return 0;
    }
    int status = 0;
    bool has_memory = tls_buffers_keep_input(buffers); /* that of a call further up the stack */
    if (has_memory) {
        buffers->lent_input = data;
        buffers->lent_size = size;
        status = tls_make_progress(self);
        has_memory = tls_buffers_keep_input(buffers);
    }
    if (unlikely(!has_memory)) {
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

/* Returns whether the transport below must stay open, for input that is still to be delivered. */
static int
note_eof(Tls *self)
{
    self->peer_eof = true;
    return tls_make_progress(self) < 0 ? -1 : self->phase != TLS_FINISHED;
}

int
tls_note_eof(PyObject *tls)
{
    int status;
    WITH_OBJECT_LOCKED(tls, status = note_eof((Tls *)tls));
    return status;
}
