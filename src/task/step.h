/* The task step: resume a coroutine, and act on what it yields.
 *
 * It shares every field with CPython's step, so either may run any task at any time. In debug mode,
 * under an overridden call_soon() and on other loops, steps are scheduled through Python, as the
 * same callables that a stock task uses. */
#pragma once

#include "task/future.h"

extern const Job step_job; /* `arg` is an exception to throw in, or NULL */
extern const Job wake_job; /* `arg` is the future that the task waited for */

/* Queue a step, throwing in `exception` unless it is NULL. */
int step_schedule(Task *task, PyObject *exception);

/* Run a new task's first step now, inside whatever task is current. */
int step_eagerly(PyObject *object);

/* The task that this done callback of `future` wakes, or NULL if it is another kind of callback.
 * A task that waits for a plain future of ours is stored as the callback itself, to save a builtin.
 */
static inline Task *
step_woken_task(PyObject *callback, PyObject *future)
{
    PyTypeObject *type = Py_TYPE(callback);
    if (type == layout.Task || type == layout.StockTask) {
        return (future != NULL && ((Task *)callback)->waiter == future) ? (Task *)callback : NULL;
    }
    if (type == &PyCFunction_Type && ((PyCFunctionObject *)callback)->m_ml == layout.stock_wakeup) {
        return (Task *)((PyCFunctionObject *)callback)->m_self;
    }
    return NULL;
}

/* What a stock task passes to call_soon() for a step, and to a future as its wake-up. */
PyObject *step_new_callable(Task *task, PyObject *exception);
PyObject *step_new_wakeup(Task *task);

/* A new reference to the callback, or to a real wake-up if it is a task that stands for one. */
static inline PyObject *
step_callable(PyObject *callback, PyObject *future)
{
    if (unlikely(Py_TYPE(callback)->tp_call == NULL) && step_woken_task(callback, future) != NULL) {
        return step_new_wakeup((Task *)callback);
    }
    return Py_NewRef(callback);
}

/* Run a handle's callback, recognising those that only step a task or finish a sleep.
 * `args[-1]` must be writable. */
int step_or_call(Loop *loop, PyObject *callback, PyObject **args, Py_ssize_t nargs);
