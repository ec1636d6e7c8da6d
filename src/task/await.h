/* The iterator behind `await future`. */
#pragma once

#include "state.h"

int await_init_type(void);

/* `future.__await__()` */
PyObject *await_future(PyObject *future);

/* End an iterator's __next__() with a return value, which is stolen. Always returns NULL. */
PyObject *await_return(PyObject *value);
