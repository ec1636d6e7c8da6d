/* The one mirror of CPython's private asyncio structs, verified at import.
 *
 * aioev's Future and Task keep their state in these fields, so CPython's code and ours can work on
 * the same object in turn. Any field may be NULL if __init__ never ran. */
#pragma once

#include "cpython/state.h"

typedef enum { FUTURE_PENDING, FUTURE_CANCELLED, FUTURE_FINISHED } FutureState;

#define FUTURE_REFERENCES                                                                          \
    PyObject_HEAD                                                                                  \
    PyObject *loop;                                                                                \
    PyObject *first_callback;                                                                      \
    PyObject *first_context;                                                                       \
    PyObject *later_callbacks; /* a list of (callback, context) */                                 \
    PyObject *exception;                                                                           \
    PyObject *exception_traceback;                                                                 \
    PyObject *result;                                                                              \
    PyObject *source_traceback;                                                                    \
    PyObject *cancel_message;

#if PYTHON_3_14
#define FUTURE_FIELDS                                                                              \
    FUTURE_REFERENCES                                                                              \
    PyObject *cancelled_error;                                                                     \
    PyObject *awaited_by;                                                                          \
    FutureState state;                                                                             \
    char is_task;                                                                                  \
    char awaited_by_is_set;                                                                        \
    unsigned log_exception : 1;                                                                    \
    unsigned blocking : 1;
#elif PYTHON_3_13
#define FUTURE_FIELDS                                                                              \
    FUTURE_REFERENCES                                                                              \
    PyObject *cancelled_error;                                                                     \
    FutureState state;                                                                             \
    unsigned log_exception : 1;                                                                    \
    unsigned blocking : 1;
#else
#define FUTURE_FIELDS                                                                              \
    FUTURE_REFERENCES                                                                              \
    FutureState state;                                                                             \
    int log_exception;                                                                             \
    int blocking;                                                                                  \
    PyObject *dict;                                                                                \
    PyObject *weak_references;                                                                     \
    PyObject *cancelled_error;
#endif

typedef struct {
    FUTURE_FIELDS
} Future;

/* From 3.14, each thread's pending tasks form a ring. */
typedef struct TaskLink {
    struct TaskLink *next, *previous;
} TaskLink;

typedef struct {
    FUTURE_FIELDS
#if PYTHON_3_13
    unsigned must_cancel : 1;
    unsigned log_destroy_pending : 1;
    int cancel_requests;
#endif
    PyObject *waiter;
    PyObject *coroutine;
    PyObject *name;
    PyObject *context;
#if !PYTHON_3_13
    int must_cancel;
    int log_destroy_pending;
    int cancel_requests;
#endif
#if PYTHON_3_14
    TaskLink link;
#endif
#ifdef Py_GIL_DISABLED
    uintptr_t thread;
#endif
} Task;

/* The callable that a stock task passes to call_soon() for a step. */
typedef struct {
    PyObject_HEAD
    Task *task;
    PyObject *exception;
} StockStep;

typedef struct {
    bool verified; /* If not, the rest is NULL and nothing may use the structs above. */
    PyTypeObject *StockFuture, *StockTask;
    PyTypeObject *Future, *Task; /* ours; set by those who create them */
    PyTypeObject *Gathering;     /* NULL if it overrides more than cancel() */
    unsigned gathering_version;
    PyTypeObject *StockStep;
    PyMethodDef *stock_wakeup; /* of the builtin that a stock task adds as a done callback */
    uint64_t *task_counter;    /* for default names; CPython's own where it can be reached */
    size_t running_loop_offset, running_task_offset,
        task_ring_offset; /* in the thread state, from 3.14 */
} Layout;

extern Layout layout;

/* A mismatch is no error: it leaves `layout.verified` false. */
int layout_verify(void);
