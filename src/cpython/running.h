/* The running loop and the current task, at less cost than asking asyncio. */
#pragma once

#include "cpython/registry.h"

PyObject *running_loop_by_asking(void);

/* `asyncio._get_running_loop()`, or NULL with no exception. */
static inline PyObject *
running_loop(void)
{
#if PYTHON_3_14
    if (likely(layout.verified)) {
        return Py_XNewRef(*thread_slot(PyThreadState_Get(), layout.running_loop_offset));
    }
#endif
    return running_loop_by_asking();
}

/* `asyncio.current_task()`, for the running loop. */
static inline PyObject *
running_task(PyObject *loop)
{
#if PYTHON_3_14
    if (likely(layout.verified)) {
        return new_ref_or_none(*thread_slot(PyThreadState_Get(), layout.running_task_offset));
    }
#else
    if (likely(layout.verified)) {
        PyObject *task = PyDict_GetItemWithError(state.current_tasks, loop);
        return (task == NULL && PyErr_Occurred()) ? NULL : new_ref_or_none(task);
    }
#endif
    return call_function(state.current_task, loop);
}
