#include "cpython/inline_values.h"

static bool
has_inline_values(PyTypeObject *class)
{
#if HAS_INLINE_VALUES
    return PyType_HasFeature(class, Py_TPFLAGS_INLINE_VALUES) &&
           class->tp_basicsize == sizeof(PyObject) && class->tp_finalize == NULL;
#else
    return false;
#endif
}

/* Each attribute has its own name for a value. */
static bool
locate(PyObject *sample, PyObject **const *names, int count, uint8_t *slots)
{
    InlineValues *stored = inline_values_of(sample);
    if (stored == NULL || stored->valid != 1 || stored->embedded != 1 || stored->size != count) {
        return false;
    }
    for (int i = 0; i < count; i++) {
        uint8_t slot = 0;
        while (slot < stored->capacity && stored->values[slot] != *names[i]) {
            slot++;
        }
        if (slot == stored->capacity) {
            return false;
        }
        slots[i] = slot;
    }
    return true;
}

static int
try_sample(PyObject *sample, PyObject **const *names, int count, uint8_t *slots)
{
    for (int i = 0; i < count; i++) {
        if (PyObject_SetAttr(sample, *names[i], *names[i]) < 0) {
            return -1;
        }
    }
    if (!locate(sample, names, count, slots)) {
        return 0;
    }
    PyObject *dict = PyDict_New();
    int status = dict == NULL ? -1 : PyObject_SetAttrString(sample, "__dict__", dict);
    Py_XDECREF(dict);
    return status < 0 ? -1 : inline_values_of(sample) == NULL;
}

int
inline_values_find_slots(PyTypeObject *class, PyObject **const *names, int count, uint8_t *slots)
{
    if (!has_inline_values(class)) {
        return 0;
    }
    PyObject *sample = class->tp_alloc(class, 0);
    int found = sample == NULL ? -1 : try_sample(sample, names, count, slots);
    Py_XDECREF(sample);
    if (found < 0 && !PyErr_ExceptionMatches(PyExc_MemoryError)) {
        PyErr_Clear(); /* The program has given the class a property or a __setattr__. */
        return 0;
    }
    return found;
}

PyObject *
check_inline_values(PyObject *module, PyObject *class)
{
    if (!PyType_Check(class)) {
        return PyErr_Format(PyExc_TypeError, "%R is not a class", class);
    }
    PyObject **const names[] = {&STR(name), &STR(result)};
    uint8_t slots[2];
    int found = inline_values_find_slots((PyTypeObject *)class, names, 2, slots);
    return found < 0 ? NULL : PyBool_FromLong(found || !HAS_INLINE_VALUES);
}
