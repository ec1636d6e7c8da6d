/* The interpreter reaches an attribute by its index in the instance's array of values, and the C
 * API by name, at ten times the cost. That would undo most of what the helpers gain, so this file,
 * and no other, uses CPython's internal headers to do as the interpreter does. It goes by name if
 * they are missing or fail a check, without the GIL, and for an instance that has got a real dict.
 */
#define Py_BUILD_CORE_MODULE
#include "accelerate/fields.h"

#include "cpython/layout.h"

/* A None in the class is only a default. */
static inline bool
hides_a_method(PyTypeObject *class, PyObject *name)
{
    PyObject *hidden = class_attribute(class, name);
    return hidden != NULL && hidden != Py_None;
}

#if !defined(Py_GIL_DISABLED) && __has_include(<internal/pycore_dict.h>)
#include <internal/pycore_dict.h>
#include <internal/pycore_object.h>

static bool layout_matches;

/* NULL if the instance has a dict, which may be watched and keeps a count of its items. */
static inline PyDictValues *
values_of(PyObject *instance)
{
#if PYTHON_3_13
    if (!PyType_HasFeature(Py_TYPE(instance), Py_TPFLAGS_INLINE_VALUES) ||
        _PyObject_GetManagedDict(instance) != NULL) {
        return NULL;
    }
    PyDictValues *values = _PyObject_InlineValues(instance);
    return values->valid ? values : NULL;
#elif PYTHON_3_12
    PyDictOrValues either = *_PyObject_DictOrValuesPointer(instance);
    return _PyDictOrValues_IsValues(either) ? _PyDictOrValues_GetValues(either) : NULL;
#else
    return *_PyObject_ValuesPointer(instance);
#endif
}

static inline PyDictKeysObject *
keys_of(PyTypeObject *class)
{
    return ((PyHeapTypeObject *)class)->ht_cached_keys;
}

static COLD void
map_slots(Shape *shape, PyTypeObject *class)
{
    unsigned long flags = Py_TPFLAGS_HEAPTYPE | Py_TPFLAGS_MANAGED_DICT;
    shape->is_mapped = layout_matches && (class->tp_flags & flags) == flags &&
                       keys_of(class) != NULL && keys_of(class)->dk_nentries < 64 &&
                       class->tp_getattro == PyObject_GenericGetAttr &&
                       class->tp_setattro == PyObject_GenericSetAttr;
    shape->key_count = shape->is_mapped ? keys_of(class)->dk_nentries : 0;
    shape->hiding_slots = 0;
    memset(shape->slots, -1, sizeof shape->slots);
    for (int slot = 0; slot < shape->key_count; slot++) {
        PyObject *key = DK_UNICODE_ENTRIES(keys_of(class))[slot].me_key;
        bool hides = hides_a_method(class, key);
        int field = 0;
        while (field < shape->count && *shape->names[field] != key) {
            field++;
        }
        if (field < shape->count) {
            shape->slots[field] = (int16_t)slot;
            shape->is_mapped &= !hides;
        } else if (hides) {
            shape->hiding_slots |= (uint64_t)1 << slot;
        }
    }
    shape->class_version = class->tp_version_tag;
}

static inline PyDictValues *
mapped_values(Shape *shape, PyObject *instance)
{
    PyTypeObject *class = Py_TYPE(instance);
    if (unlikely((PyObject *)class != *shape->class)) {
        return NULL;
    }
    if (unlikely(class->tp_version_tag != shape->class_version || shape->class_version == 0 ||
                 (shape->is_mapped && keys_of(class)->dk_nentries != shape->key_count))) {
        map_slots(shape, class);
    }
    return likely(shape->is_mapped) ? values_of(instance) : NULL;
}

/* These three return false if the caller must go by name. */

static inline bool
read_by_index(Shape *shape, PyObject *instance, PyObject **values)
{
    PyDictValues *stored = mapped_values(shape, instance);
    if (unlikely(stored == NULL)) {
        return false;
    }
    for (uint64_t left = shape->hiding_slots; unlikely(left != 0); left &= left - 1) {
        if (stored->values[__builtin_ctzll(left)] != NULL) {
            return false;
        }
    }
    for (int field = 0, count = shape->count; field < count; field++) {
        int slot = shape->slots[field];
        values[field] = slot < 0 ? NULL : Py_XNewRef(stored->values[slot]);
    }
    return true;
}

static inline bool
get_by_index(Shape *shape, PyObject *instance, int field, PyObject **value)
{
    PyDictValues *stored = mapped_values(shape, instance);
    bool is_found = stored != NULL && shape->slots[field] >= 0;
    *value = is_found ? Py_XNewRef(stored->values[shape->slots[field]]) : NULL;
    return *value != NULL;
}

static inline bool
set_by_index(Shape *shape, PyObject *instance, int field, PyObject *value)
{
    PyDictValues *stored = mapped_values(shape, instance);
    int slot = shape->slots[field];
    if (unlikely(stored == NULL || slot < 0)) {
        return false;
    }
    if (stored->values[slot] == NULL) {
        _PyDictValues_AddToInsertionOrder(stored, slot);
    }
    Py_XSETREF(stored->values[slot], Py_NewRef(value));
    return true;
}

/* The headers may be those of another patch release, so try them on a class of our own. */
int
fields_init(void)
{
    if (!layout.verified) {
        return 0;
    }
    PyObject *class = PyObject_CallFunction((PyObject *)&PyType_Type, "s(){}", "Probe");
    PyObject *first = class == NULL ? NULL : PyObject_CallNoArgs(class);
    PyObject *second = first == NULL ? NULL : PyObject_CallNoArgs(class);
    PyObject *seen = NULL, *expected = NULL;
    if (second != NULL && PyObject_SetAttr(first, state.str.name, Py_True) == 0 &&
        PyObject_SetAttr(first, state.str.result, Py_False) == 0) {
        Shape shape = {&class, 2, {&state.str.result, &state.str.name}};
        layout_matches = true;
        PyDictValues *stored = mapped_values(&shape, first);
        layout_matches = stored != NULL && shape.slots[0] == 1 && shape.slots[1] == 0 &&
                         stored->values[0] == Py_True && stored->values[1] == Py_False &&
                         set_by_index(&shape, second, 0, Py_None);
        seen = PyObject_GenericGetDict(second, NULL);
        expected = seen == NULL ? NULL : Py_BuildValue("{OO}", state.str.result, Py_None);
    }
    int same = expected == NULL ? -1 : PyObject_RichCompareBool(seen, expected, Py_EQ);
    layout_matches &= same > 0;
    Py_XDECREF(expected);
    Py_XDECREF(seen);
    Py_XDECREF(second);
    Py_XDECREF(first);
    Py_XDECREF(class);
    return Py_MIN(same, 0);
}

#else

#define read_by_index(...) false
#define get_by_index(...) false
#define set_by_index(...) false

int
fields_init(void)
{
    return 0;
}

#endif

/* One pass finds the fields, and any attribute that hides a method. */
static bool
read_dict(Shape *shape, PyTypeObject *class, PyObject *dict, PyObject **values)
{
    Py_ssize_t position = 0;
    PyObject *key, *value;
    int field = 0;
    while (PyDict_Next(dict, &position, &key, &value)) {
        if (field >= shape->count || *shape->names[field] != key) {
            for (field = 0; field < shape->count && *shape->names[field] != key; field++) {
            }
        }
        if (field < shape->count) {
            values[field++] = Py_NewRef(value);
        } else if (!PyUnicode_CheckExact(key) || hides_a_method(class, key)) {
            return false;
        }
    }
    return true;
}

static __attribute__((noinline)) int
read_by_name(Shape *shape, PyObject *instance, PyObject **values)
{
    memset((void *)values, 0, (size_t)shape->count * sizeof *values);
    PyTypeObject *class = Py_TYPE(instance);
    if (class->tp_getattro != PyObject_GenericGetAttr) {
        return 0;
    }
    PyObject *dict = PyObject_GenericGetDict(instance, NULL);
    if (dict == NULL) {
        return -1;
    }
    bool is_usual;
    WITH_OBJECT_LOCKED(dict, is_usual = read_dict(shape, Py_TYPE(instance), dict, values));
    Py_DECREF(dict);
    return is_usual;
}

int
fields_read(Shape *shape, PyObject *instance, PyObject **values)
{
    return read_by_index(shape, instance, values) ? 1 : read_by_name(shape, instance, values);
}

PyObject *
field_get(Shape *shape, PyObject *instance, int field)
{
    PyObject *value = NULL;
    return get_by_index(shape, instance, field, &value)
               ? value
               : PyObject_GetAttr(instance, *shape->names[field]);
}

int
field_set(Shape *shape, PyObject *instance, int field, PyObject *value)
{
    return set_by_index(shape, instance, field, value)
               ? 0
               : PyObject_SetAttr(instance, *shape->names[field], value);
}
