/* The coroutine that a Shortcut returns in place of an `async def` function's. */
#pragma once

#include "accelerate/shortcut.h"

extern PyTypeObject *CoroutineType;

int coroutine_init_type(void);

/* `nargs` is at most MAX_ARGUMENTS. */
PyObject *coroutine_new(Shortcut *shortcut, PyObject *const *args, Py_ssize_t nargs);

/* Whether it is certain to pass asyncio.iscoroutine(). */
static inline bool
is_native_or_ours(PyObject *object)
{
    return PyCoro_CheckExact(object) || Py_IS_TYPE(object, CoroutineType);
}
