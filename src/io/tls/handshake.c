/* The TLS handshake. It goes through the ssl object's own methods, where checks may be added. */
#include "io/tls/layer.h"
#include "support/calls.h"
#include "task/future.h"

int
tls_wake_waiter(Tls *self, PyObject *exception)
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
fail_handshake(Tls *self)
{
    if (error_leaves_loop()) {
        return -1;
    }
    PyObject *exception = PyErr_GetRaisedException();
    PyErr_SetRaisedException(Py_NewRef(exception));
    /* Of ssl's errors, only CertificateError is a ValueError. */
    int status = tls_fail(self, PyErr_ExceptionMatches(PyExc_ValueError)
                                    ? "SSL handshake failed on verifying the certificate"
                                    : "SSL handshake failed");
    if (status == 0) {
        status = tls_wake_waiter(self, exception);
    }
    Py_DECREF(exception);
    return status;
}

int
tls_begin_handshake(Tls *self)
{
    self->phase = TLS_HANDSHAKING;
    int status;
    CALL_BELOW(self, status, transport_pause_reading(below, false));
    if (status < 0 || tls_tell_timing(self, STR(begin_handshake)) < 0) {
        return fail_handshake(self);
    }
    return tls_make_progress(self);
}

static int
announce(Tls *self)
{
    self->phase = TLS_OPEN;
    self->was_open = true;
    if (self->announces &&
        discard_result(transport_call(&self->base, STR(connection_made), (PyObject *)self)) < 0 &&
        !error_leaves_loop()) {
        return transport_fail(&self->base, FAILED_BELOW);
    }
    PyObject *interrupt = PyErr_GetRaisedException();
    tls_wake_waiter(self, NULL);
    return error_restore(interrupt);
}

int
tls_shake_hands(Tls *self)
{
    assert(self->phase == TLS_HANDSHAKING);
    int status = tls_session_advance(&self->session, STR(do_handshake));
    if (self->phase != TLS_HANDSHAKING) { /* A callback of the context has closed it. */
        return status == -1 ? -1 : 0;
    }
    if (status == TLS_AGAIN && !self->peer_eof) {
        return tls_flush(self);
    }
    if (status == TLS_AGAIN) {
        PyErr_SetNone(PyExc_ConnectionResetError);
    }
    if (status < 0 || discard_result(call_method(STR(end_handshake), self->timing, (PyObject *)self,
                                                 self->session.ssl_object)) < 0) {
        return fail_handshake(self);
    }
    return self->phase == TLS_HANDSHAKING ? announce(self) : 0;
}
