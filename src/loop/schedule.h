/* call_soon(), call_later() and their kin. */
#pragma once

#include "loop/loop.h"

extern PyMethodDef schedule_methods[];

/* `loop.call_later(delay, callback, *args, context=context)`, overridden or not.
 * `context` may be NULL. */
PyObject *schedule_later(Loop *loop, PyObject *delay, PyObject *callback, PyObject *const *args,
                         Py_ssize_t nargs, PyObject *context);

/* Likewise `loop.call_at()`, for a caller that knows it not to be overridden. */
PyObject *schedule_at(Loop *loop, double when, PyObject *callback, PyObject *const *args,
                      Py_ssize_t nargs, PyObject *context);
