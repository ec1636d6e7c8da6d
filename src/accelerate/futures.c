#include "accelerate/futures.h"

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

/* Waiters mostly leave from the front. */
static inline bool
is_first(PyObject *line, PyObject *waiter)
{
    PyObject *first = (is_deque(line) && Py_SIZE(line) > 0) ? PySequence_GetItem(line, 0) : NULL;
    Py_XDECREF(first);
    return first == waiter;
}

int
leave_line(Call *call, int field)
{
    PyObject *line = call_load(call, field);
    if (line == NULL) {
        return -1;
    }
    int status = -1;
    if (likely(is_first(line, call->waiter))) {
        status = discard_result(call_function(borrowed.deque_popleft, line));
    } else if (!PyErr_Occurred()) {
        status = discard_result(call_method(NAME(remove), line, call->waiter));
    }
    Py_DECREF(line);
    return status;
}
