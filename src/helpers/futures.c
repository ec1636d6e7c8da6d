#include "helpers/futures.h"

int
future_state_by_methods(PyObject *future)
{
    int done = result_is_true(call_method(STR(done), future));
    if (done <= 0) {
        return done < 0 ? -1 : FUTURE_PENDING;
    }
    int cancelled = result_is_true(call_method(NAME(cancelled), future));
    if (cancelled < 0) {
        return -1;
    }
    return cancelled ? FUTURE_CANCELLED : FUTURE_FINISHED;
}

Outcome
wait_in_line(Call *call, PyObject *bound_loop, PyObject *line)
{
    /* This binds the object to the running loop, or raises if it belongs to another. */
    if (unlikely(bound_loop != (PyObject *)call->loop) &&
        discard_result(call_method(NAME(_get_loop), call->args[0])) < 0) {
        return FAILED;
    }
    call->waiter = future_create(call->loop);
    if (call->waiter == NULL ||
        discard_result(call_function(borrowed.deque_append, line, call->waiter)) < 0) {
        return FAILED;
    }
    return WAITING;
}

int
leave_line(Call *call, PyObject *name)
{
    PyObject *line = PyObject_GetAttr(call->args[0], name);
    if (line == NULL) {
        return -1;
    }
    int status = discard_result(call_method(NAME(remove), line, call->waiter));
    Py_DECREF(line);
    return status;
}
