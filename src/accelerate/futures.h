/* What the C versions do with futures, tasks and timers: in place for those whose layout is known,
 * and through their methods for the rest. Any of these may run Python code. */
#pragma once

#include "accelerate/c_version.h"
#include "cpython/registry.h"
#include "cpython/running.h"
#include "loop/handle.h"
#include "task/future.h"

/* The unbound methods of collections.deque. */
extern PyObject *deque_append, *deque_popleft;

int futures_init(void);

/* The running loop, if it is ours and nothing is replaced that `path` or any other C version
 * bypasses. A new reference, or NULL with no exception. */
static inline Loop *
running_plain_loop(FastPaths path)
{
    FastPaths bypassed = path | FAST_CALL_AT | FAST_CALL_LATER | FAST_NEW_TIMER | FAST_TIME |
                         FAST_CREATE_FUTURE | FAST_CREATE_TASK;
    PyObject *running = running_loop();
    Loop *loop = as_plain_loop(running);
    if (unlikely(loop == NULL || loop_gives_way(loop, bypassed))) {
        Py_XDECREF(running);
        return NULL;
    }
    return loop;
}

int future_state_by_methods(PyObject *future);

/* A FutureState, or -1. */
static inline int
future_state(PyObject *future)
{
    return likely(future_is_exact(future)) ? (int)((Future *)future)->state
                                           : future_state_by_methods(future);
}

/* `future.exception()` */
static inline PyObject *
future_exception(PyObject *future)
{
    Future *known = (Future *)future;
    if (likely(future_is_exact(future) && known->state == FUTURE_FINISHED &&
               known->exception == NULL)) {
        return Py_NewRef(Py_None);
    }
    return call_method(STR(exception), future);
}

/* `future.result()` */
static inline PyObject *
future_value(PyObject *future)
{
    if (unlikely(!future_is_exact(future))) {
        return call_method(STR(result), future);
    }
    PyObject *result;
    WITH_OBJECT_LOCKED(future, result = future_result((Future *)future));
    return result;
}

/* `future.add_done_callback(callback)` */
static inline int
future_listen(PyObject *future, PyObject *callback)
{
    if (unlikely(!future_is_exact(future) || ((Future *)future)->loop == NULL)) {
        return discard_result(call_method(STR(add_done_callback), future, callback));
    }
    int status;
    WITH_OBJECT_LOCKED(future, status = future_add_callback_here((Future *)future, callback));
    return status;
}

/* Add or remove an edge of the await graph. `task` may be None. */
static inline int
future_set_awaited(PyObject *future, PyObject *task, bool awaited)
{
    int status = 0;
#if PYTHON_3_14
    if (likely(future_is_exact(future) && Py_IS_TYPE(task, layout.Task))) {
        WITH_OBJECT_LOCKED(
            future, status = awaited ? registry_add_waiter((Future *)future, (Task *)task)
                                     : registry_remove_waiter((Future *)future, (Task *)task));
    } else if (task != Py_None) {
        PyObject *function = awaited ? state.add_awaited_by : state.discard_awaited_by;
        status = discard_result(call_function(function, future, task));
    }
#endif
    return status;
}

/* `timer.cancel()` */
static inline int
timer_cancel(PyObject *timer)
{
    return likely(Py_IS_TYPE(timer, state.TimerHandle))
               ? handle_cancel((Handle *)timer)
               : discard_result(call_method(STR(cancel), timer));
}

static inline bool
is_deque(PyObject *field)
{
    return field != NULL && (PyObject *)Py_TYPE(field) == state.deque;
}

/* Wait for a new future at the end of a deque. `bound_loop` is the field `_loop` of `args[0]`. */
Outcome wait_in_line(Attempt *attempt, PyObject *bound_loop, PyObject *line);

/* Remove the waiter from the deque in that field. */
int leave_line(Attempt *attempt, int field);
