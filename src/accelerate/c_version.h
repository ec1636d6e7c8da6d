/* What a C version of one of asyncio's functions provides.
 *
 * It does the common case only. It first looks, and changes nothing until it knows that it can
 * finish; otherwise it declines, and asyncio's own function runs in its place. */
#pragma once

#include "accelerate/fields.h"
#include "loop/loop.h"
#include "support/calls.h"

typedef enum {
    FAILED = -1,
    DECLINED,
    RETURNED,  /* `result`, or None if that is NULL */
    WAITING,   /* for `waiter`, or for the next turn if that is NULL */
    RESTARTED, /* from resume(): the function's loop goes round again */
} Outcome;

enum { MAX_ARGUMENTS = 4 };

/* One try at doing a call in C. */
typedef struct {
    PyObject *const *args;
    Py_ssize_t nargs;
    PyObject *kwnames;
    Shape *shape;
    /* For start() only. A field is NULL if the instance lacks it, and is not updated by a store. */
    Loop *loop;
    PyObject *fields[MAX_FIELDS];
    /* Owned. A coroutine keeps the last two from start() for resume(). */
    PyObject *result;
    PyObject *waiter;
    PyObject *timer;
} Attempt;

typedef struct {
    const char *name;
    FastPaths path;
    Shape *shape; /* of `args[0]`, for a method */
    Py_ssize_t min_args, max_args;
    bool takes_keywords; /* never for a coroutine function */
    bool drops_result;
    Outcome (*start)(Attempt *attempt);
    /* After a wait that ended with `error`, which is then raised, or with `attempt->result`.
     * The program has run meanwhile, so nothing that start() saw need still hold. */
    Outcome (*resume)(Attempt *attempt, PyObject *error);
    /* Optional, and called once: notes what this release's version of the function does. */
    int (*study)(PyObject *original);
} CVersion;

/* Each ends with an empty entry. */
extern const CVersion sleep_versions[], gather_versions[], task_group_versions[],
    timeout_versions[], queue_versions[], lock_versions[];

int gather_init_type(void);

/* For study(): whether the function's code uses an attribute of this name, or -1. That tells its
 * versions apart, since only the known ones get this far. */
static inline int
function_mentions(PyObject *function, PyObject *name)
{
    return PySequence_Contains(((PyCodeObject *)PyFunction_GET_CODE(function))->co_names, name);
}

static inline Outcome
returned_unless(bool failed)
{
    return unlikely(failed) ? FAILED : RETURNED;
}

/* Return `result`, which is stolen, or fail if it is NULL. */
static inline Outcome
attempt_return(Attempt *attempt, PyObject *result)
{
    Py_XSETREF(attempt->result, result);
    return returned_unless(result == NULL);
}

/* These three are for a field of `args[0]`, the method's `self`, as it is now. */
static inline PyObject *
self_get(Attempt *attempt, int field)
{
    return field_get(attempt->shape, attempt->args[0], field);
}

static inline int
self_set(Attempt *attempt, int field, PyObject *value)
{
    return field_set(attempt->shape, attempt->args[0], field, value);
}

static inline int
self_set_count(Attempt *attempt, int field, long count)
{
    PyObject *value = PyLong_FromLong(count);
    int status = value == NULL ? -1 : self_set(attempt, field, value);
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
