/* The running loop and the current task. */
#pragma once

#include "accelerate/helper.h"
#include "cpython/registry.h"

/* `asyncio._get_running_loop()`, or NULL with no exception. */
PyObject *find_running_loop(void);

/* The running loop, if it is ours and has none of the overrides that the helpers would bypass.
 * A new reference, or NULL with no exception. */
static inline Loop *
running_plain_loop(void)
{
#if PYTHON_3_14
    PyObject *running =
        likely(layout.verified)
            ? Py_XNewRef(*thread_slot(PyThreadState_Get(), layout.running_loop_offset))
            : find_running_loop();
#else
    PyObject *running = find_running_loop();
#endif
    Loop *loop = as_plain_loop(running);
    if (unlikely(loop == NULL ||
                 loop_gives_way(loop, FAST_CALL_AT | FAST_CALL_LATER | FAST_NEW_TIMER | FAST_TIME |
                                          FAST_CREATE_FUTURE | FAST_CREATE_TASK))) {
        Py_XDECREF(running);
        return NULL;
    }
    return loop;
}

/* `asyncio.current_task()`, on the running loop. */
static inline PyObject *
current_task(Loop *loop)
{
#if PYTHON_3_14
    if (likely(layout.verified)) {
        return new_ref_or_none(*thread_slot(PyThreadState_Get(), layout.running_task_offset));
    }
    return call_function(borrowed.current_task, (PyObject *)loop);
#else
    PyObject *task = PyDict_GetItemWithError(state.current_tasks, (PyObject *)loop);
    return (task == NULL && PyErr_Occurred()) ? NULL : new_ref_or_none(task);
#endif
}
