#include "cpython/registry.h"

PyObject *
registry_next_name(void)
{
#ifdef Py_GIL_DISABLED
    uint64_t number = __atomic_add_fetch(layout.task_counter, 1, __ATOMIC_RELAXED);
#else
    uint64_t number = ++*layout.task_counter;
#endif
#if PYTHON_3_12
    return PyLong_FromUnsignedLongLong(number); /* get_name() formats it on demand */
#else
    char text[32];
    char *start = text + sizeof text;
    do {
        *--start = (char)('0' + (number % 10));
    } while ((number /= 10) != 0);
    for (int i = 4; i >= 0; i--) {
        *--start = "Task-"[i];
    }
    return PyUnicode_DecodeASCII(start, text + sizeof text - start, NULL);
#endif
}

int
registry_enter_slowly(PyObject *loop, Task *task)
{
    return discard_result(call_function(state.enter_task, loop, (PyObject *)task));
}

int
registry_leave_slowly(PyObject *loop, Task *task)
{
    PyObject *exception = PyErr_GetRaisedException();
    int status = discard_result(call_function(state.leave_task, loop, (PyObject *)task));
    error_restore(exception);
    return status;
}

#if PYTHON_3_14

int
registry_init(void)
{
    return 0;
}

int
registry_add(Task *task)
{
    allow_try_incref(task);
    TaskLink *head = (TaskLink *)thread_slot(PyThreadState_Get(), layout.task_ring_offset);
    if (!registry_links_to(task)) {
        task->link = (TaskLink){head, head->previous};
        head->previous->next = &task->link;
        head->previous = &task->link;
    }
    return 0;
}

#else

/* The set inside asyncio's WeakSet, and its discard(). A weak reference with that builtin as its
 * callback leaves the set without running any Python. */
static PyObject *listed_tasks;
static PyObject *unlist_task;

int
registry_init(void)
{
    listed_tasks = PyObject_GetAttr(state.scheduled_tasks, STR(data));
    unlist_task = listed_tasks == NULL ? NULL : PyObject_GetAttrString(listed_tasks, "discard");
    if (unlist_task == NULL || !PySet_Check(listed_tasks) || !PyDict_Check(state.current_tasks)) {
        raise_unexpected_python("the registry of tasks");
        return -1;
    }
    return 0;
}

int
registry_add(Task *task)
{
    PyObject *reference = PyWeakref_NewRef((PyObject *)task, unlist_task);
    if (reference == NULL) {
        return -1;
    }
    int status = PySet_Add(listed_tasks, reference);
    Py_DECREF(reference);
    return status;
}

#endif

#if PYTHON_3_12

PyObject *
registry_begin_eager(PyObject *loop, Task *task)
{
#if PYTHON_3_14
    int status = registry_add(task);
#else
    int status = PySet_Add(state.eager_tasks, (PyObject *)task);
#endif
    PyObject *previous =
        status < 0 ? NULL : call_function(state.swap_current_task, loop, (PyObject *)task);
#if !PYTHON_3_14
    if (previous == NULL) { /* That set would keep the task alive. */
        PyObject *exception = PyErr_GetRaisedException();
        PySet_Discard(state.eager_tasks, (PyObject *)task);
        error_restore(exception);
    }
#endif
    return previous;
}

int
registry_end_eager(PyObject *loop, Task *task, PyObject *previous)
{
    int status = discard_result(call_function(state.swap_current_task, loop, previous));
    Py_DECREF(previous);
#if !PYTHON_3_14
    if (status == 0) {
        status = status_of(PySet_Discard(state.eager_tasks, (PyObject *)task));
    }
    if (status == 0 && task->state == FUTURE_PENDING) {
        status = registry_add(task);
    }
#endif
    return status;
}

#endif
