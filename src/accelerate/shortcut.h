/* Shortcut: what accelerate() puts in the place of one of asyncio's functions. */
#pragma once

#include "accelerate/helper.h"

/* A function that asyncio's function would look up and the C version does not. */
typedef struct {
    PyObject *owner; /* a class, or a module's namespace */
    PyObject *name;
    PyObject *function;
    PyObject *code; /* Some tracers replace it in place. */
} Assumption;

typedef struct {
    PyObject_VAR_HEAD
    vectorcallfunc vectorcall;
    const Helper *helper;
    PyObject *original; /* the function of the first assumption */
    PyObject *weak_references;
    unsigned traits;
    PyTypeObject *class;    /* if it owns all the other assumptions */
    unsigned class_version; /* at which they last held, or 0 */
    Assumption assumptions[];
} Shortcut;

/* Functions of the module. */
extern PyMethodDef shortcut_functions[];

/* Run the helper's start(), if everything that it assumes holds. */
Outcome shortcut_start(Shortcut *self, Call *call);

static inline void
call_init(Call *call, Shortcut *shortcut, PyObject *const *args, Py_ssize_t nargs)
{
    call->args = args;
    call->nargs = nargs;
    call->original = shortcut->original;
    call->shape = shortcut->helper->shape;
    call->traits = shortcut->traits;
    call->kwnames = call->result = call->waiter = call->timer = NULL;
}
