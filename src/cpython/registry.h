/* Telling asyncio about tasks, for current_task(), all_tasks() and the await graph. */
#pragma once

#include "cpython/layout.h"
#include "support/calls.h"

int registry_init(void);

/* Give a new task asyncio's next default name. */
PyObject *registry_next_name(void);

/* List a new task for all_tasks(). */
int registry_add(Task *task);

/* Make a new task current and list it, ahead of its eager first step. Returns the task that was
 * current, or None, which registry_end_eager() takes over. */
PyObject *registry_begin_eager(PyObject *loop, Task *task);
int registry_end_eager(PyObject *loop, Task *task, PyObject *previous);

/* asyncio's own hooks, which raise its errors. */
int registry_enter_slowly(PyObject *loop, Task *task);
int registry_leave_slowly(PyObject *loop, Task *task);

#if PYTHON_3_14

static inline PyObject **
thread_slot(PyThreadState *thread, size_t offset)
{
    return (PyObject **)((char *)thread + offset);
}

static inline int
registry_enter(PyObject *loop, Task *task)
{
    PyThreadState *thread = PyThreadState_Get();
    PyObject **current = thread_slot(thread, layout.running_task_offset);
    if (unlikely(*current != NULL || *thread_slot(thread, layout.running_loop_offset) != loop)) {
        return registry_enter_slowly(loop, task);
    }
    *current = Py_NewRef(task);
    return 0;
}

static inline int
registry_leave(PyObject *loop, Task *task)
{
    PyObject **current = thread_slot(PyThreadState_Get(), layout.running_task_offset);
    if (unlikely(*current != (PyObject *)task)) {
        return registry_leave_slowly(loop, task);
    }
    Py_CLEAR(*current);
    return 0;
}

/* Whether asyncio's ring of tasks still points to it. Its state does not tell. */
static inline bool
registry_links_to(Task *task)
{
    return task->link.next != NULL;
}

/* Only pending tasks may be listed. */
static inline int
registry_note_done(Future *future)
{
    Task *task = (Task *)future;
    if (!future->is_task) {
        return 0;
    }
#ifdef Py_GIL_DISABLED
    if (unlikely(task->thread != this_thread_id())) { /* Its ring is another thread's. */
        return discard_result(call_function(state.unregister_task, (PyObject *)task));
    }
#endif
    if (registry_links_to(task)) {
        task->link.previous->next = task->link.next;
        task->link.next->previous = task->link.previous;
        task->link = (TaskLink){0};
    }
    return 0;
}

/* For these two, the caller holds the future's critical section. */
static inline int
registry_add_waiter(Future *future, Task *task)
{
    if (likely(future->awaited_by == NULL)) {
        future->awaited_by = Py_NewRef(task);
        return 0;
    }
    return discard_result(
        call_function(state.add_awaited_by, (PyObject *)future, (PyObject *)task));
}

static inline int
registry_remove_waiter(Future *future, Task *task)
{
    if (likely(future->awaited_by == (PyObject *)task)) {
        Py_CLEAR(future->awaited_by);
        return 0;
    }
    return discard_result(
        call_function(state.discard_awaited_by, (PyObject *)future, (PyObject *)task));
}

#else

static inline int
registry_enter(PyObject *loop, Task *task)
{
    /* Not PyDict_SetDefault(), which in 3.13.5 goes on as if a failed resize had worked. */
    PyObject *current = state.current_tasks;
    int is_taken = likely(PyDict_GET_SIZE(current) == 0) ? 0 : PyDict_Contains(current, loop);
    if (unlikely(is_taken != 0)) {
        return is_taken < 0 ? -1 : registry_enter_slowly(loop, task);
    }
    return PyDict_SetItem(current, loop, (PyObject *)task);
}

static inline int
registry_leave(PyObject *loop, Task *task)
{
    if (unlikely(PyErr_Occurred() != NULL)) {
        return registry_leave_slowly(loop, task);
    }
    if (likely(PyDict_DelItem(state.current_tasks, loop) == 0)) {
        return 0;
    }
    PyErr_Clear();
    return registry_leave_slowly(loop, task);
}

static inline int
registry_note_done(Future *future)
{
    return 0;
}

static inline bool
registry_links_to(Task *task)
{
    return false;
}

static inline int
registry_add_waiter(Future *future, Task *task)
{
    return 0;
}

static inline int
registry_remove_waiter(Future *future, Task *task)
{
    return 0;
}

#endif
