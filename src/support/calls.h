/* Calling Python from C, and being called by it. */
#pragma once

#include "cpython/compat.h"

/* Drop a call's result: 0, or -1 if it raised. */
static inline int
discard_result(PyObject *result)
{
    if (result == NULL) {
        return -1;
    }
    Py_DECREF(result);
    return 0;
}

/* Consume a call's result: its truth, or -1 if it raised. */
static inline int
result_is_true(PyObject *result)
{
    if (result == NULL) {
        return -1;
    }
    int truth = PyObject_IsTrue(result);
    Py_DECREF(result);
    return truth;
}

/* 0 for any answer, or -1. Py_MIN() would make a failing call twice. */
static inline int
status_of(int answer)
{
    return answer < 0 ? -1 : 0;
}

static inline PyObject *
none_or_error(int status)
{
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static inline PyObject *
new_ref_or_none(void *object)
{
    return Py_NewRef(object == NULL ? Py_None : (PyObject *)object);
}

static inline PyObject *
null_if_none(PyObject *object)
{
    return object == Py_None ? NULL : object;
}

/* For the value that a setter gets. */
static inline int
check_not_deleted(PyObject *value)
{
    if (value == NULL) {
        PyErr_SetString(PyExc_AttributeError, "cannot delete attribute");
        return -1;
    }
    return 0;
}

/* `call_method(name, self, arguments...)`. The caller keeps all of them alive. */
#define call_method(name, ...)                                                                     \
    PyObject_VectorcallMethod(name, (PyObject *[]){__VA_ARGS__},                                   \
                              sizeof((PyObject *[]){__VA_ARGS__}) / sizeof(PyObject *), NULL)

#define call_function(function, ...)                                                               \
    PyObject_Vectorcall(function, (PyObject *[]){__VA_ARGS__},                                     \
                        sizeof((PyObject *[]){__VA_ARGS__}) / sizeof(PyObject *), NULL)

/* Call the version of a method that `self` would inherit from `class`. */
PyObject *call_inherited(PyObject *class, PyObject *name, PyObject *self, PyObject *const *args,
                         Py_ssize_t nargs, PyObject *kwnames);

/* Whether the raised exception is one that asyncio lets out of the loop. */
static inline bool
error_leaves_loop(void)
{
    return PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) ||
           PyErr_ExceptionMatches(PyExc_SystemExit);
}

/* Raise `earlier` (stolen, may be NULL) again, or make it the context of a newer exception.
 * Returns -1 if an exception is now raised. This is the end of a `finally` block. */
int error_restore(PyObject *earlier);

/* An `except` block in C: between these two, Python code finds `exception` in sys.exc_info(), and
 * it has a traceback. Pass on what the first returns. Both leave a raised exception as it is. */
PyObject *except_begin(PyObject *exception);
void except_end(PyObject *outer);

/* The parameters of a METH_FASTCALL | METH_KEYWORDS method. */
typedef struct {
    const char *function;
    PyObject **names[4];
    int count;
    int required;
    int positional;
    bool variadic; /* further positional arguments are left to the caller */
} Signature;

int parse_keywords(const Signature *signature, PyObject *const *args, Py_ssize_t nargs,
                   PyObject *kwnames, PyObject **values);

/* Fill `values` with borrowed references, NULL for a parameter that was not given. */
static inline int
parse_arguments(const Signature *signature, PyObject *const *args, Py_ssize_t nargs,
                PyObject *kwnames, PyObject **values)
{
    for (int i = 0; i < signature->count; i++) {
        values[i] = (i < nargs && i < signature->positional) ? args[i] : NULL;
    }
    if (nargs >= signature->required && (nargs <= signature->positional || signature->variadic)) {
        if (kwnames == NULL) {
            return 0;
        }
        int last = signature->count - 1;
        if (PyTuple_GET_SIZE(kwnames) == 1 && values[last] == NULL &&
            PyTuple_GET_ITEM(kwnames, 0) == *signature->names[last]) {
            values[last] = args[nargs];
            return 0;
        }
    }
    return parse_keywords(signature, args, nargs, kwnames, values);
}
