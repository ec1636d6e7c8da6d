/* C types that derive from asyncio's classes with __slots__, so that isinstance() holds.
 *
 * Such an object starts with room for its base's slots. Our own descriptors hide them, so they
 * stay empty unless a program reaches for the base's descriptors; then they are owned as usual. */
#pragma once

#include "cpython/state.h"

/* Create the type after checking that the slots of `bases` (a class or a tuple) fit in `room`. */
PyTypeObject *subclass_create(PyType_Spec *spec, PyObject *bases, size_t room);

/* Add methods to a finished type, bound to exactly that type. */
int subclass_add_methods(PyTypeObject *type, PyMethodDef *methods);

/* The list of weak references is among the slots on Python 3.11, and is no owned reference. */
static inline bool
slot_is_owned(PyObject *object, PyObject **slot)
{
    return *slot != NULL && (char *)slot - (char *)object != Py_TYPE(object)->tp_weaklistoffset;
}

static inline int
slots_traverse(PyObject *object, PyObject **slots, size_t room, visitproc visit, void *arg)
{
    for (size_t i = 0; i < room; i++) {
        if (unlikely(slot_is_owned(object, &slots[i]))) {
            Py_VISIT(slots[i]);
        }
    }
    return 0;
}

static inline void
slots_clear(PyObject *object, PyObject **slots, size_t room)
{
    uintptr_t any = 0;
    for (size_t i = 0; i < room; i++) {
        any |= (uintptr_t)slots[i];
    }
    for (size_t i = 0; unlikely(any != 0) && i < room; i++) {
        if (slot_is_owned(object, &slots[i])) {
            Py_CLEAR(slots[i]);
        }
    }
}
