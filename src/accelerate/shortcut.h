/* Shortcut: what accelerate() puts in the place of one of asyncio's functions. */
#pragma once

#include "accelerate/c_version.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    const CVersion *version;
    PyObject *original; /* asyncio's function */
    PyObject *weak_references;
} Shortcut;

/* Functions of the module. */
extern PyMethodDef shortcut_functions[];

/* Run the C version's start(), unless something that it bypasses has been replaced. */
Outcome shortcut_start(Shortcut *self, Attempt *attempt);

static inline void
attempt_init(Attempt *attempt, Shortcut *shortcut, PyObject *const *args, Py_ssize_t nargs)
{
    attempt->args = args;
    attempt->nargs = nargs;
    attempt->shape = shortcut->version->shape;
    attempt->kwnames = attempt->result = attempt->waiter = attempt->timer = NULL;
}
