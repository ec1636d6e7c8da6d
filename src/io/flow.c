#include "io/flow.h"

#include "io/batch.h"
#include "support/calls.h"

static int
tell_protocol(Transport *self, bool pause)
{
    Py_ssize_t size = (Py_ssize_t)self->ops->buffer_size(self);
    Py_ssize_t low_water = self->ops->resumes_when_empty ? 0 : self->low_water;
    bool crossed = pause ? size > self->high_water : size <= low_water;
    if (self->writing_paused == pause || !crossed || self->protocol == Py_None) {
        return 0;
    }
    self->writing_paused = pause;
    PyObject *method = pause ? STR(pause_writing) : STR(resume_writing);
    if (discard_result(transport_call(self, method, NULL)) == 0) {
        return 0;
    }
    if (error_leaves_loop()) {
        return -1;
    }
    PyObject *exception = PyErr_GetRaisedException();
    int status = transport_report(
        self, pause ? "protocol.pause_writing() failed" : "protocol.resume_writing() failed",
        exception);
    Py_DECREF(exception);
    return status;
}

int
flow_note_growth(Transport *transport)
{
    /* TLS writes here in pieces, and looks at its own water mark after the last one. */
    return transport->delivery == DELIVER_TO_TLS ? 0 : tell_protocol(transport, true);
}

int
flow_note_progress(Transport *transport) // NOLINT(misc-no-recursion): once per layer of TLS
{
    if (transport->delivery != DELIVER_TO_TLS) {
        return tell_protocol(transport, false);
    }
    PyObject *above = Py_NewRef(transport->protocol);
    int status;
    WITH_OBJECT_LOCKED(above, status = flow_note_progress((Transport *)above));
    Py_DECREF(above);
    return status;
}

int
flow_parse_limits(const char *method, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames,
                  Py_ssize_t default_high, Py_ssize_t *high, Py_ssize_t *low)
{
    const Signature signature = {method, {&STR(high), &STR(low)}, 2, 0, 2};
    PyObject *values[2];
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0) {
        return -1;
    }
    PyObject *limits = PyObject_CallFunction(state.flow_defaults, "OOn", values[0] ?: Py_None,
                                             values[1] ?: Py_None, default_high / 1024);
    double upper, lower; /* asyncio takes any number, infinity included. */
    bool is_valid = limits != NULL && PyArg_ParseTuple(limits, "dd", &upper, &lower);
    Py_XDECREF(limits);
    if (is_valid) {
        const double most = (double)(PY_SSIZE_T_MAX >> 1);
        *high = (Py_ssize_t)fmin(upper, most);
        *low = (Py_ssize_t)fmin(lower, most);
    }
    return is_valid ? 0 : -1;
}

static PyObject *
Flow_set_limits(Transport *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    if (batch_send_held(self) < 0 ||
        flow_parse_limits("set_write_buffer_limits", args, nargs, kwnames, self->ops->high_water,
                          &self->high_water, &self->low_water) < 0) {
        return NULL;
    }
    return none_or_error(flow_note_growth(self));
}
LOCKED_KEYWORD_METHOD(Flow_set_limits)

static PyObject *
Flow_get_size(Transport *self, PyObject *unused)
{
    /* To a program, zero means that the kernel has everything. */
    return batch_send_held(self) < 0 ? NULL : PyLong_FromSize_t(self->ops->buffer_size(self));
}
LOCKED_METHOD(Flow_get_size)

/* get_write_buffer_limits() is asyncio's, which reads `_low_water` and `_high_water`. */
PyMethodDef flow_methods[] = {
    {"set_write_buffer_limits", AS_METHOD(Flow_set_limits_locked), METH_FASTCALL | METH_KEYWORDS,
     "set_write_buffer_limits($self, /, high=None, low=None)\n--\n\n"},
    {"get_write_buffer_size", Flow_get_size_locked, METH_NOARGS,
     "get_write_buffer_size($self, /)\n--\n\n"},
    {0},
};
