/* Returning a value from an awaited iterator, which takes a StopIteration. Making and freeing one
 * costs as much as the rest of the await, which only takes the value out, so one is used again. */
#pragma once

#include "cpython/state.h"

int returning_init(void);

/* End __next__() with a return value, which is stolen. Always returns NULL. */
PyObject *return_from_next(PyObject *value);

/* Likewise send() or throw(), which must raise even for None. */
PyObject *return_from_send(PyObject *value);

/* return_from_next() for an iterator that is about to be freed. If it can, this gives a new
 * reference to the exception, which must soon go to recycle_stop(), as it keeps the value alive. */
PyObject *return_reusing_stop(PyObject *value);
void recycle_stop(PyObject *stop);
