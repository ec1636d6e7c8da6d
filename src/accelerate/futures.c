#include "accelerate/futures.h"

PyObject *deque_append, *deque_popleft;

int
futures_init(void)
{
    deque_append = PyObject_GetAttrString(state.deque, "append");
    deque_popleft = deque_append == NULL ? NULL : PyObject_GetAttrString(state.deque, "popleft");
    return deque_popleft == NULL ? -1 : 0;
}

int
future_state_by_methods(PyObject *future)
{
    int done = result_is_true(call_method(STR(done), future));
    if (done <= 0) {
        return done < 0 ? -1 : FUTURE_PENDING;
    }
    int cancelled = result_is_true(call_method(STR(cancelled), future));
    if (cancelled < 0) {
        return -1;
    }
    return cancelled ? FUTURE_CANCELLED : FUTURE_FINISHED;
}

Outcome
wait_in_line(Attempt *attempt, PyObject *bound_loop, PyObject *line)
{
    assert(is_deque(line) && attempt->waiter == NULL);
    /* This binds the object to the running loop, or raises if it belongs to another. */
    if (unlikely(bound_loop != (PyObject *)attempt->loop) &&
        discard_result(call_method(STR(_get_loop), attempt->args[0])) < 0) {
        return FAILED;
    }
    attempt->waiter = future_create(attempt->loop);
    if (attempt->waiter == NULL ||
        discard_result(call_function(deque_append, line, attempt->waiter)) < 0) {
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
leave_line(Attempt *attempt, int field)
{
    PyObject *line = self_get(attempt, field);
    if (line == NULL) {
        return -1;
    }
    int status = -1;
    if (likely(is_first(line, attempt->waiter))) {
        status = discard_result(call_function(deque_popleft, line));
    } else if (!PyErr_Occurred()) {
        status = discard_result(call_method(STR(remove), line, attempt->waiter));
    }
    Py_DECREF(line);
    return status;
}
