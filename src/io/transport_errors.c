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

int
transport_report(Transport *self, const char *message, PyObject *exception)
{
    PyObject *protocol = Py_NewRef(self->protocol);
    PyObject *context = Py_BuildValue("{sssOsOsO}", "message", message, "exception", exception,
                                      "transport", self, "protocol", protocol);
    Py_DECREF(protocol);
    if (context == NULL) {
        return -1;
    }
    PyObject *outer = except_begin(exception);
    int status =
        discard_result(call_method(STR(call_exception_handler), (PyObject *)self->loop, context));
    except_end(outer);
    Py_DECREF(context);
    return status;
}

static int
log_failure(Transport *self, const char *message, PyObject *exception)
{
    PyObject *debug = PyObject_GetAttrString(state.logger, "debug");
    PyObject *args = debug == NULL ? NULL : Py_BuildValue("sOs", "%r: %s", self, message);
    PyObject *keywords = args == NULL ? NULL : Py_BuildValue("{sO}", "exc_info", exception);
    int status = keywords == NULL ? -1 : discard_result(PyObject_Call(debug, args, keywords));
    Py_XDECREF(keywords);
    Py_XDECREF(args);
    Py_XDECREF(debug);
    return status;
}

static int
fail(Transport *self, const char *message, bool is_expected)
{
    if (error_leaves_loop()) {
        return -1;
    }
    PyObject *exception = PyErr_GetRaisedException();
    int status = 0;
    PyObject *outer = except_begin(exception);
    if (!is_expected) {
        status = transport_report(self, message, exception);
    } else if (self->loop->debug) {
        status = log_failure(self, message, exception);
    }
    except_end(outer);
    PyObject *report_failure = status < 0 ? PyErr_GetRaisedException() : NULL;
    transport_send_held_and_abort(self, exception);
    Py_DECREF(exception);
    return error_restore(report_failure);
}

int
transport_fail(Transport *self, const char *message)
{
    return fail(self, message, PyErr_ExceptionMatches(PyExc_OSError));
}

int
transport_fail_aloud(Transport *self, const char *message)
{
    return fail(self, message, false);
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
