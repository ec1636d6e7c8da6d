/* The attributes of instances of asyncio's Python classes, where the C versions keep their state.
 */
#pragma once

#include "cpython/inline_values.h"
#include "cpython/patched.h"

enum { MAX_FIELDS = 11 };

/* A class, and all the attributes that asyncio gives its instances: their fields. */
typedef struct {
    int count;
    PyObject **names[MAX_FIELDS]; /* fastest in the order in which they are first set */
    PyTypeObject *class;
    bool has_slots;
    uint8_t slots[MAX_FIELDS];    /* of the fields among an instance's inline values */
    uint32_t harmless_slots;      /* a bit for each other slot that is known to override nothing */
    _Atomic unsigned plain_as_of; /* a version of the class that left them to instances, or 0 */
} Shape;

/* Say which class it is for. Only the first call counts. */
int shape_bind(Shape *shape, PyTypeObject *class);

/* Fill `values` with new references, or NULL for a field that the instance lacks, even on failure.
 * Returns 1; or 0 if the instance overrides what `path` bypasses, or its class has hooks for
 * attributes; or -1. */
int fields_read(Shape *shape, PyObject *instance, FastPaths path, PyObject **values);

/* `instance.name` and `instance.name = value`, for any object. */
PyObject *field_get(Shape *shape, PyObject *instance, int field);
int field_set(Shape *shape, PyObject *instance, int field, PyObject *value);
