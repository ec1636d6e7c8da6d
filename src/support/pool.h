/* Spare objects of one type, for those that live for about one turn. Reusing one costs a fraction
 * of freeing and allocating it, and does not bring the next collection closer. */
#pragma once

#include "cpython/compat.h"

/* Without the GIL the allocator is per thread already. A sanitizer must see every free. */
#if defined(Py_GIL_DISABLED) || defined(__SANITIZE_ADDRESS__)
#define POOL_CAPACITY 0
#else
#define POOL_CAPACITY 1024
#endif

typedef struct {
    int count;
    PyObject *spares[POOL_CAPACITY + 1];
} Pool;

/* An untracked object with its fields as pool_free() left them, or NULL if there is none. */
static inline void *
pool_take(Pool *pool, PyTypeObject *type)
{
    return POOL_CAPACITY > 0 && pool->count > 0 ? PyObject_Init(pool->spares[--pool->count], type)
                                                : NULL;
}

/* The end of a tp_dealloc, for an untracked object whose finalizer has not run. */
static inline void
pool_free(Pool *pool, void *object)
{
    PyTypeObject *type = Py_TYPE(object);
    if (POOL_CAPACITY > 0 && pool->count < POOL_CAPACITY) {
        pool->spares[pool->count++] = object;
    } else {
        PyObject_GC_Del(object);
    }
    Py_DECREF(type);
}
