/* What a C version of one of asyncio's functions provides.
 *
 * It does the common case only. It first looks, and changes nothing until it knows that it can
 * finish; otherwise it declines, and asyncio's own function runs in its place. */
#pragma once

#include "accelerate/fields.h"
#include "accelerate/names.h"
#include "loop/loop.h"
#include "support/calls.h"

typedef enum {
    FAILED = -1,
    DECLINED,
    RETURNED,    /* `result`, or None if that is NULL */
    WAITING,     /* for `waiter`, or for the next turn if that is NULL */
    RESTARTED,   /* from resume(): the function's loop goes round again */
    HANDED_OVER, /* from resume(): `result` is asyncio's coroutine, at the same await */
} Outcome;

/* Where releases of asyncio differ in the common case. See _accelerate/known.py. */
enum {
    SETTLES_DONE_TASKS = 1 << 0,
    CANCELS_LATE_TASKS = 1 << 1,
    EXIT_DROPS_REFERENCES = 1 << 2,
    EXIT_RETURNS_TRUE = 1 << 3,
    COUNTS_CANCELLATIONS = 1 << 4,
    WAKES_ALL_IT_CAN = 1 << 5,
};

enum { MAX_ARGUMENTS = 4 };

typedef struct {
    PyObject *const *args;
    Py_ssize_t nargs;
    PyObject *kwnames;
    PyObject *original;
    Shape *shape;
    unsigned traits;
    /* For start() only. A field is NULL if the instance lacks it, and is not updated by a store. */
    Loop *loop;
    PyObject *fields[MAX_FIELDS];
    /* Owned. A coroutine keeps the last two from start() for resume(). */
    PyObject *result;
    PyObject *waiter;
    PyObject *timer;
} Call;

typedef struct {
    const char *name;
    Shape *shape; /* of `args[0]`, for a method */
    Py_ssize_t min_args, max_args;
    bool takes_keywords; /* never for a coroutine function */
    bool drops_result;
    Outcome (*start)(Call *call);
    /* After a wait that ended with `error`, which is then raised, or with `call->result`.
     * The program has run meanwhile, so nothing that start() saw need still hold. */
    Outcome (*resume)(Call *call, PyObject *error);
    /* Optional: asyncio's coroutine, suspended where this one is, but on a scratch object. */
    PyObject *(*rehearse)(PyObject *original, PyObject *waiter, PyObject **scratch);
    /* Optional: false if start() is likely to decline, so that no coroutine of ours is made. */
    bool (*looks_promising)(PyObject *const *args);
} Helper;

extern const Helper sleep_helpers[], gather_helpers[], task_group_helpers[], timeout_helpers[],
    queue_helpers[], lock_helpers[], stream_helpers[];

int gather_init_type(void);

static inline Outcome
returned_unless(bool failed)
{
    return unlikely(failed) ? FAILED : RETURNED;
}

/* Return `result`, which is stolen, or fail if it is NULL. */
static inline Outcome
call_return(Call *call, PyObject *result)
{
    Py_XSETREF(call->result, result);
    return returned_unless(result == NULL);
}

/* A field of `args[0]`, as it is now. */
static inline PyObject *
call_load(Call *call, int field)
{
    return field_get(call->shape, call->args[0], field);
}

static inline int
call_store(Call *call, int field, PyObject *value)
{
    return field_set(call->shape, call->args[0], field, value);
}

/* `self.name`, in start(), for a name that is mostly a method. */
static inline PyObject *
call_bind(Call *call, PyObject *name)
{
#ifndef Py_GIL_DISABLED /* where the borrowed reference would not be safe */
    PyObject *method = class_attribute(Py_TYPE(call->args[0]), name);
    if (likely(method != NULL &&
               PyType_HasFeature(Py_TYPE(method), Py_TPFLAGS_METHOD_DESCRIPTOR))) {
        Py_INCREF(method);
        Py_SETREF(method, PyMethod_New(method, call->args[0]));
        return method;
    }
#endif
    return PyObject_GetAttr(call->args[0], name);
}

static inline int
call_store_count(Call *call, int field, long count)
{
    PyObject *value = PyLong_FromLong(count);
    int status = value == NULL ? -1 : call_store(call, field, value);
    Py_XDECREF(value);
    return status;
}

/* Whether the field is an int that C can add to and subtract from. */
static inline bool
read_count(PyObject *field, long *count)
{
    if (field == NULL || !PyLong_CheckExact(field)) {
        return false;
    }
#if PYTHON_3_12
    if (likely(PyUnstable_Long_IsCompact((PyLongObject *)field))) {
        *count = PyUnstable_Long_CompactValue((PyLongObject *)field);
        return true;
    }
#endif
    int overflow;
    *count = PyLong_AsLongAndOverflow(field, &overflow);
    return overflow == 0 && *count > LONG_MIN && *count < LONG_MAX;
}

/* Whether the field is a float, NaN aside, or an int that converts to one. */
static inline bool
read_seconds(PyObject *field, double *seconds)
{
    long whole;
    if (read_count(field, &whole)) {
        *seconds = (double)whole;
        return true;
    }
    if (field == NULL || !PyFloat_CheckExact(field)) {
        return false;
    }
    *seconds = PyFloat_AS_DOUBLE(field);
    return !isnan(*seconds);
}
