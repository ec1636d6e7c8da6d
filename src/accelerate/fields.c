#include "accelerate/fields.h"

int
shape_bind(Shape *shape, PyTypeObject *class)
{
    if (shape->class != NULL) {
        return 0;
    }
    int found = inline_values_find_slots(class, shape->names, shape->count, shape->slots);
    if (found < 0) {
        return -1;
    }
    shape->has_slots = found;
    shape->class = (PyTypeObject *)Py_NewRef(class);
    return 0;
}

static COLD bool
check_class(Shape *shape)
{
    PyTypeObject *class = shape->class;
    unsigned version = class_version(class);
    bool is_plain = class->tp_getattro == PyObject_GenericGetAttr &&
                    class->tp_setattro == PyObject_GenericSetAttr;
    for (int field = 0; is_plain && field < shape->count; field++) {
        PyObject *in_class = class_attribute(class, *shape->names[field]);
        is_plain = in_class == NULL || in_class == Py_None; /* as the default of `_loop` is */
    }
    shape->plain_as_of = is_plain ? version : 0;
    return is_plain;
}

/* Whether the fields are simply stored in instances, with no property or hook in between. */
static inline bool
has_plain_class(Shape *shape)
{
    unsigned version = atomic_load_explicit(&shape->plain_as_of, memory_order_relaxed);
    return likely(version != 0 && version == class_version(shape->class)) || check_class(shape);
}

/* Where the field's value is, or NULL if it has none or must be reached by name. */
static inline PyObject **
place_of(Shape *shape, PyObject *instance, int field)
{
    assert(field >= 0 && field < shape->count);
    bool has_slots =
        shape->has_slots && Py_IS_TYPE(instance, shape->class) && has_plain_class(shape);
    InlineValues *stored = has_slots ? inline_values_of(instance) : NULL;
    PyObject **place = stored == NULL ? NULL : inline_values_at(stored, shape->slots[field]);
    return (place == NULL || *place == NULL) ? NULL : place;
}

/* False if the instance has an attribute whose name has yet to be found harmless. */
static inline bool
read_slots(const Shape *shape, InlineValues *stored, PyObject **values)
{
    int count = shape->count, present = 0;
    for (int field = 0; field < count; field++) {
        values[field] = *inline_values_at(stored, shape->slots[field]);
        if (values[field] != NULL) {
            Py_INCREF(values[field]);
            present++;
        }
    }
    for (uint32_t left = shape->harmless_slots; present < stored->size && left != 0;
         left &= left - 1) {
        present += *inline_values_at(stored, (uint8_t)__builtin_ctz(left)) != NULL;
    }
    if (likely(present == stored->size)) {
        return true;
    }
    for (int field = 0; field < count; field++) {
        Py_XDECREF(values[field]);
    }
    return false;
}

/* `Queue[int]()`, for one, gives its instance an `__orig_class__`. */
static COLD void
note_harmless_slots(Shape *shape, InlineValues *stored)
{
    uint32_t used = 0;
    for (int slot = 0; slot < Py_MIN(stored->capacity, 32); slot++) {
        used |= (uint32_t)(stored->values[slot] != NULL) << slot;
    }
    for (int field = 0; field < shape->count; field++) {
        used &= ~(uint32_t)(1ULL << shape->slots[field]);
    }
    shape->harmless_slots |= used;
}

/* One pass finds the fields, and any attribute that overrides a method. */
static bool
read_dict(const Shape *shape, PyObject *dict, FastPaths path, PyObject **values)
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
        } else if (patched_by_attribute(key, path)) {
            return false;
        }
    }
    return true;
}

static __attribute__((noinline)) int
read_by_name(Shape *shape, PyObject *instance, FastPaths path, PyObject **values)
{
    memset((void *)values, 0, (size_t)shape->count * sizeof *values);
    if (!has_plain_class(shape)) {
        return 0;
    }
    PyObject *dict = PyObject_GenericGetDict(instance, NULL);
    if (dict == NULL) {
        return -1;
    }
    bool is_usual;
    WITH_OBJECT_LOCKED(dict, is_usual = read_dict(shape, dict, path, values));
    InlineValues *stored = (is_usual && shape->has_slots) ? inline_values_of(instance) : NULL;
    if (stored != NULL) {
        note_harmless_slots(shape, stored);
    }
    Py_DECREF(dict);
    return is_usual;
}

int
fields_read(Shape *shape, PyObject *instance, FastPaths path, PyObject **values)
{
    assert(Py_IS_TYPE(instance, shape->class));
    bool has_slots = shape->has_slots && has_plain_class(shape);
    InlineValues *stored = has_slots ? inline_values_of(instance) : NULL;
    if (stored != NULL && read_slots(shape, stored, values)) {
        return 1;
    }
    return read_by_name(shape, instance, path, values);
}

PyObject *
field_get(Shape *shape, PyObject *instance, int field)
{
    PyObject **place = place_of(shape, instance, field);
    return place != NULL ? Py_NewRef(*place) : PyObject_GetAttr(instance, *shape->names[field]);
}

int
field_set(Shape *shape, PyObject *instance, int field, PyObject *value)
{
    PyObject **place = place_of(shape, instance, field);
    if (place == NULL) {
        return PyObject_SetAttr(instance, *shape->names[field], value);
    }
    Py_SETREF(*place, Py_NewRef(value));
    return 0;
}
