/* The StopIteration by which an awaited iterator returns a value. Making and freeing one costs as
 * much as a whole helper, and `await` only takes the value out, so one is used again and again. */
#pragma once

#include "state.h"

/* Like await_return(), for an iterator that is about to be freed. If it can, this gives a new
 * reference to the exception, which must soon go to stop_recycle(), as it keeps the value alive. */
PyObject *stop_raise(PyObject *value);
void stop_recycle(PyObject *stop);
