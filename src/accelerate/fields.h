/* The attributes of instances of asyncio's Python classes, where the helpers keep their state. */
#pragma once

#include "cpython/state.h"

enum { MAX_FIELDS = 11 };

/* A class, and the attributes of its instances that a helper uses: its fields. */
typedef struct {
    PyObject **class;
    int count;
    PyObject **names[MAX_FIELDS]; /* fastest in the order in which they are first set */
    /* Where instances keep them, as of this version of the class and this many shared keys. */
    unsigned class_version;
    Py_ssize_t key_count;
    bool is_mapped;
    int16_t slots[MAX_FIELDS]; /* -1 for one that no instance has had */
    uint64_t hiding_slots;     /* of other attributes that hide a method */
} Shape;

int fields_init(void);

/* Fill `values` with new references, or NULL for a field that the instance lacks, even on failure.
 * Returns 1, or 0 if an attribute of the instance hides a method, or -1. */
int fields_read(Shape *shape, PyObject *instance, PyObject **values);

/* `instance.name` and `instance.name = value`, for any object. */
PyObject *field_get(Shape *shape, PyObject *instance, int field);
int field_set(Shape *shape, PyObject *instance, int field, PyObject *value);
