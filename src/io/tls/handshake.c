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
    self->handshake_start = platform_monotonic();
    int status;
    CALL_BELOW(self, status, transport_pause_reading(below, false));
    if (status < 0 || transport_log(&self->base, "%r starts SSL handshake") < 0 ||
        tls_set_timer(self, self->handshake_timeout) < 0) {
        return fail_handshake(self);
    }
    return tls_make_progress(self);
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

static int
log_duration(Tls *self)
{
    if (likely(!self->base.loop->debug)) {
        return 0;
    }
    double milliseconds = (platform_monotonic() - self->handshake_start) * 1e3;
    return discard_result(PyObject_CallMethod(
        state.logger, "debug", "sOd", "%r: SSL handshake took %.1f ms", self, milliseconds));
}

static int
announce(Tls *self)
{
    self->phase = TLS_OPEN;
    self->was_open = true;
    if (self->announces &&
        discard_result(transport_call(&self->base, STR(connection_made), (PyObject *)self)) < 0 &&
        !error_leaves_loop()) {
        /* In asyncio, the exception passes through the TLS protocol to the socket's transport. */
        return transport_fail(&self->base, "Fatal error: protocol.buffer_updated() call failed.");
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
    if (status < 0 || tls_set_timer(self, NULL) < 0 || store_session_details(self) < 0 ||
        log_duration(self) < 0) {
        return fail_handshake(self);
    }
    return self->phase == TLS_HANDSHAKING ? announce(self) : 0;
}

int
tls_time_handshake_out(Tls *self)
{
    PyErr_Format(PyExc_ConnectionAbortedError,
                 "SSL handshake is taking longer than %S seconds: aborting the connection",
                 self->handshake_timeout);
    return transport_fail(&self->base, "Fatal error on transport");
}
