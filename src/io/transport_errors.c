/* What a transport does about errors, and what it logs. */
#include "io/transport.h"

#include "support/calls.h"

enum { QUIETLY_DROPPED_WRITES = 4 };

int
raise_errno_unless_would_block(void)
{
    if (errno_means_wait()) {
        return 0;
    }
    PyErr_SetFromErrno(PyExc_OSError);
    return -1;
}

bool
forgive_would_block(void)
{
    bool would_block = PyErr_ExceptionMatches(PyExc_BlockingIOError) ||
                       PyErr_ExceptionMatches(PyExc_InterruptedError);
    if (would_block) {
        PyErr_Clear();
    }
    return would_block;
}

/* Call one of TransportBase's two ways to speak of an exception, as from an `except` block. */
static int
tell(Transport *self, const char *method, const char *message, PyObject *exception)
{
    PyObject *outer = except_begin(exception);
    PyObject *result = PyObject_CallMethod((PyObject *)self, method, "sO", message, exception);
    except_end(outer);
    return discard_result(result);
}

int
transport_report(Transport *self, const char *message, PyObject *exception)
{
    return tell(self, "_report", message, exception);
}

int
transport_fail(Transport *self, const char *message)
{
    if (error_leaves_loop()) {
        return -1;
    }
    PyObject *exception = PyErr_GetRaisedException();
    int status = tell(self, "_tell_of_failure", message, exception);
    PyObject *report_failure = status < 0 ? PyErr_GetRaisedException() : NULL;
    transport_send_held_and_abort(self, exception);
    Py_DECREF(exception);
    return error_restore(report_failure);
}

int
transport_drop_write(Transport *self, const char *warning)
{
    if (self->dropped_writes < QUIETLY_DROPPED_WRITES) {
        self->dropped_writes++;
        return 0;
    }
    return discard_result(PyObject_CallMethod(state.logger, "warning", "s", warning));
}

int
transport_log_at(Transport *self, const char *level, const char *format)
{
    if (likely(!self->loop->debug)) {
        return 0;
    }
    return discard_result(PyObject_CallMethod(state.logger, level, "sO", format, self));
}
