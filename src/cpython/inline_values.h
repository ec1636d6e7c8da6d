/* From 3.13, an instance of a Python class has its attributes' values right behind it, and all of a
 * class's instances keep a name in the same slot. The C API goes by name, at ten times the cost.
 * Only values are read and replaced here: adding or deleting one is CPython's work. */
#pragma once

#include "cpython/state.h"

#if PYTHON_3_13 && !defined(Py_GIL_DISABLED)
#define HAS_INLINE_VALUES true
#else
#define HAS_INLINE_VALUES false
#endif

/* CPython's `struct _dictvalues`. */
typedef struct {
    uint8_t capacity, size, embedded;
    uint8_t valid; /* false once the attributes have moved to an ordinary dict */
    PyObject *values[];
} InlineValues;

/* Find each name's slot by setting it on a new instance. Returns 1; or 0 if that instance is not as
 * described here, in which case none of that class may be given to the functions below; or -1. */
int inline_values_find_slots(PyTypeObject *class, PyObject **const *names, int count,
                             uint8_t *slots);

/* For Python: whether that works on a class that is known to be plain, where it should. */
PyObject *check_inline_values(PyObject *module, PyObject *class);

/* NULL if the instance no longer uses them. */
static inline InlineValues *
inline_values_of(PyObject *instance)
{
    InlineValues *stored = HAS_INLINE_VALUES ? (InlineValues *)(instance + 1) : NULL;
    return likely(stored != NULL && stored->valid) ? stored : NULL;
}

/* An instance has room for every name that its class's instances have, or may still get. */
static inline PyObject **
inline_values_at(InlineValues *stored, uint8_t slot)
{
    assert(slot < stored->capacity);
    return &stored->values[slot];
}
