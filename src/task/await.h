/* The iterator behind `await future`. */
#pragma once

#include "cpython/state.h"

int await_init_type(void);

/* `future.__await__()` */
PyObject *await_future(PyObject *future);
