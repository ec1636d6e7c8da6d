/* Allocating and freeing our futures and tasks. */
#pragma once

#include "cpython/layout.h"

/* A blank, tracked object. `type` is exactly our Future or Task. */
Future *future_allocate(PyTypeObject *type);

/* Unlike CPython's, this frees a long chain of futures without deep recursion. */
void future_dealloc(PyObject *self);
