/* Handle and TimerHandle: a callback with its arguments and context, which can be cancelled. */
#pragma once

#include "loop/ready.h"

/* TimerHandle's slots, and two that a later release may add. */
enum { HANDLE_BASE_SLOTS = (PYTHON_3_12 ? 9 : 10) + 2, HANDLE_INLINE_ARGS = 2 };

typedef struct {
    PyObject_HEAD
    PyObject *base_slots[HANDLE_BASE_SLOTS];
    Loop *loop;
    PyObject *callback;                 /* NULL once cancelled */
    PyObject *args[HANDLE_INLINE_ARGS]; /* or, for more of them, one tuple */
    PyObject *context;                  /* or a snapshot; NULL if the callback cannot notice one */
    PyObject *source_traceback;         /* debug mode only */
    PyObject *cancelled_repr;           /* debug mode only */
    union {
        double when;                  /* a TimerHandle's deadline */
        unsigned long running_thread; /* where a thread-safe handle is running, or 0 */
    };
    uint32_t heap_position; /* counted from 1; 0 when not in the timer heap */
    uint8_t nargs;          /* HANDLE_INLINE_ARGS + 1 stands for the tuple */
    bool cancelled;
    bool is_lent;     /* a timer that is in `_scheduled` and not in the heap; see views.h */
    bool when_is_int; /* when() gives back the type that call_at() got */
} Handle;

extern const Job callback_job;
extern const Job handle_job;
extern const Job stock_handle_job;

int handle_init_types(void);

/* `context` may be NULL or None for a copy of the current one. */
Handle *handle_new(PyTypeObject *type, Loop *loop, PyObject *callback, PyObject *const *args,
                   Py_ssize_t nargs, PyObject *context);

/* Give it the context to run in, unless it is cancelled. May run finalizers. */
int handle_prepare(Handle *handle);

/* Runs Python code. */
int handle_cancel(Handle *handle);

/* Pass the raised exception to the loop's exception handler as asyncio does for a failed
 * callback, unless it is one that leaves the loop. Returns -1 if one is still raised. */
int handle_report_failure(Loop *loop, PyObject *callback, PyObject *const *args, Py_ssize_t nargs,
                          PyObject *context);

/* For handle_type.c. */
PyObject *handle_arguments(Handle *handle); /* a tuple, or None once cancelled */
int handle_replace_call(Handle *handle, PyObject *callback, PyObject *args); /* `args`: a tuple */
void handle_wait_for_callback(Handle *self);
int handle_traverse(Handle *self, visitproc visit, void *arg);
int handle_clear(Handle *self);
void handle_dealloc(Handle *self);
