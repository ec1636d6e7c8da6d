/* A snapshot of a context stands for the copy that asyncio makes for each callback.
 *
 * It is the context's immutable map of variables, so taking one allocates nothing. Thousands of
 * waiting copies would keep the collector busy. The copy is made when the callback runs. */
#pragma once

#include "cpython/state.h"

/* CPython's private struct, verified by snapshot_init(). */
typedef struct {
    PyObject_HEAD
    PyObject *previous;
    PyObject *variables;
    PyObject *weak_references;
    int entered;
} ContextFields;

/* Both stay NULL if that check fails, and then a snapshot is a plain copy. */
extern PyTypeObject *SnapshotType;
extern PyObject *empty_snapshot;

int snapshot_init(void);

/* Of the current context. */
static inline PyObject *
snapshot_take(void)
{
    if (unlikely(SnapshotType == NULL)) {
        return PyContext_CopyCurrent();
    }
    ContextFields *current = (ContextFields *)PyThreadState_Get()->context;
    return Py_NewRef(current == NULL ? empty_snapshot : current->variables);
}

static inline bool
is_snapshot(PyObject *object)
{
    return object != NULL && Py_IS_TYPE(object, SnapshotType);
}

/* Whether the loop can enter it. asyncio also takes any object with a run() method. */
static inline bool
is_context_or_snapshot(PyObject *object)
{
    return PyContext_CheckExact(object) || is_snapshot(object);
}

/* If the owned reference is a snapshot, replace it with a context. May run finalizers. */
static inline int
snapshot_to_context(PyObject **reference)
{
    if (!is_snapshot(*reference)) {
        return 0;
    }
    PyObject *context = PyContext_New();
    if (unlikely(context == NULL)) {
        return -1;
    }
    if (likely(is_snapshot(*reference))) { /* A finalizer may have got there first. */
        PyObject *snapshot = *reference;
        *reference = context;
        Py_SETREF(((ContextFields *)context)->variables, snapshot);
    } else {
        Py_DECREF(context);
    }
    return 0;
}

/* Whether code is running in it. Anything else, and NULL, is not entered. */
static inline bool
context_is_entered(PyObject *context)
{
    return SnapshotType != NULL && context != NULL && PyContext_CheckExact(context) &&
           ((ContextFields *)context)->entered;
}
