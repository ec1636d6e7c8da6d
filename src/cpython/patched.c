#include "cpython/patched.h"

#include "support/calls.h"

typedef struct {
    FastPaths path;
    PyObject *owner; /* a class or a module */
    PyObject *name;
    PyObject *original;     /* None if it was replaced before the import */
    PyObject *code;         /* of a Python function, which some tracers swap; otherwise NULL */
    _Atomic unsigned as_of; /* a version of the class that held the original, or 0 */
} Original;

enum { MOST_ORIGINALS = 96 };

/* In the order of the paths, and never freed. */
static Original originals[MOST_ORIGINALS];
static Original *first_of_path[FAST_PATH_COUNT + 1];
static PyObject *path_names[FAST_PATH_COUNT];

_Atomic FastPaths patched_suspects = ~0U;

#define FOR_EACH_ORIGINAL(each)                                                                    \
    for (Original *each = originals; (each) < first_of_path[FAST_PATH_COUNT]; (each)++)

static inline bool
is_in_place(Original *self)
{
    if (self->code != NULL && PyFunction_GET_CODE(self->original) != self->code) {
        return false;
    }
    if (!PyType_Check(self->owner)) {
        return PyDict_GetItemWithError(PyModule_GetDict(self->owner), self->name) == self->original;
    }
    PyTypeObject *type = (PyTypeObject *)self->owner;
    unsigned version = type->tp_version_tag;
    if (version != 0 && version == atomic_load_explicit(&self->as_of, memory_order_relaxed)) {
        return true;
    }
    if (class_attribute(type, self->name) != self->original) {
        return false;
    }
    atomic_store_explicit(&self->as_of, version, memory_order_relaxed);
    return true;
}

bool
patched_look(FastPaths paths)
{
    for (; paths != 0; paths &= paths - 1) {
        int index = __builtin_ctz(paths);
        for (Original *each = first_of_path[index]; each < first_of_path[index + 1]; each++) {
            if (!is_in_place(each)) {
                return true;
            }
        }
    }
    return false;
}

static int
is_overridden_on(PyObject *object, const Original *self)
{
    if (self->code == NULL || !PyType_Check(self->owner) ||
        !PyObject_TypeCheck(object, (PyTypeObject *)self->owner)) {
        return 0;
    }
    PyObject *method = PyObject_GetAttr(object, self->name);
    if (method == NULL) {
        return -1;
    }
    bool is_original = PyMethod_Check(method) && PyMethod_GET_SELF(method) == object &&
                       PyMethod_GET_FUNCTION(method) == self->original;
    Py_DECREF(method);
    return !is_original;
}

int
patched_on(PyObject *object, FastPaths paths)
{
    int found = patched(paths);
    for (; paths != 0; paths &= paths - 1) {
        int index = __builtin_ctz(paths);
        for (Original *each = first_of_path[index]; !found && each < first_of_path[index + 1];
             each++) {
            found = is_overridden_on(object, each);
        }
    }
    return found;
}

/* A loop's overrides */

static inline bool
is_loop_method(const Original *self)
{
    return self->owner == state.SelectorEventLoop;
}

/* Ours is the core's method where it has one, and otherwise asyncio's. */
static bool
class_has_our_method(PyTypeObject *type, const Original *self)
{
    PyObject *found = class_attribute(type, self->name);
    PyObject *ours = class_attribute(state.LoopCore, self->name);
    if (ours == NULL) {
        return found == self->original;
    }
    return found != NULL && Py_IS_TYPE(found, &PyMethodDescr_Type) &&
           ((PyMethodDescrObject *)found)->d_method == ((PyMethodDescrObject *)ours)->d_method;
}

void
overrides_read_class(Overrides *overrides, PyTypeObject *type)
{
    /* A class with its own __setattr__ may set attributes without our hearing of it. */
    bool hides_attributes = type->tp_setattro != state.LoopCore->tp_setattro;
    FastPaths found = 0;
    FOR_EACH_ORIGINAL (each) {
        if (is_loop_method(each) && (hides_attributes || !class_has_our_method(type, each))) {
            found |= each->path;
        }
    }
    overrides->on_class = found;
    overrides->class_version = type->tp_version_tag;
}

static inline bool
has_name(const Original *self, PyObject *name)
{
    return name == self->name || !PyUnicode_CheckExact(name) ||
           (!PyUnicode_CHECK_INTERNED(name) && PyUnicode_Compare(name, self->name) == 0);
}

int
overrides_note_attribute(Overrides *overrides, PyObject *loop, PyObject *name)
{
    bool matters = false;
    FOR_EACH_ORIGINAL (each) {
        matters |= has_name(each, name) && is_loop_method(each);
    }
    if (!matters) {
        return 0;
    }
    PyObject *attributes = PyObject_GenericGetDict(loop, NULL);
    if (attributes == NULL) {
        return -1;
    }
    FastPaths found = 0;
    FOR_EACH_ORIGINAL (each) {
        if (is_loop_method(each) && PyDict_GetItem(attributes, each->name) != NULL) {
            found |= each->path;
        }
    }
    overrides->on_instance = found;
    Py_DECREF(attributes);
    return 0;
}

/* Watchers, from Python 3.12. They speak before the change, so a path stays suspect for good. */

#if PYTHON_3_12
static int
note_assignment(PyDict_WatchEvent event, PyObject *namespace, PyObject *key, PyObject *value)
{
    FOR_EACH_ORIGINAL (each) {
        if (key == NULL || has_name(each, key)) {
            patched_suspects |= each->path;
        }
    }
    return 0;
}

static int
note_new_code(PyFunction_WatchEvent event, PyFunctionObject *function, PyObject *code)
{
    if (likely(event != PyFunction_EVENT_MODIFY_CODE)) {
        return 0;
    }
    FOR_EACH_ORIGINAL (each) {
        if (each->original == (PyObject *)function) {
            patched_suspects |= each->path;
        }
    }
    return 0;
}

static int
watch_owner(int watcher, PyObject *owner)
{
    if (!PyType_Check(owner)) {
        return PyDict_Watch(watcher, PyModule_GetDict(owner));
    }
    PyObject *bases = ((PyTypeObject *)owner)->tp_mro;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(bases); i++) {
        PyTypeObject *base = (PyTypeObject *)PyTuple_GET_ITEM(bases, i);
        if (!PyType_HasFeature(base, Py_TPFLAGS_IMMUTABLETYPE) &&
            PyDict_Watch(watcher, base->tp_dict) < 0) {
            return -1;
        }
    }
    return 0;
}

static void
start_watching(void)
{
    int watcher = PyDict_AddWatcher(note_assignment);
    if (watcher < 0 || PyFunction_AddWatcher(note_new_code) < 0) {
        PyErr_Clear(); /* Watchers are few. Without them, every path stays suspect. */
        return;
    }
    patched_suspects = 0;
    FOR_EACH_ORIGINAL (each) {
        if (watch_owner(watcher, each->owner) < 0 || !is_in_place(each)) {
            PyErr_Clear();
            patched_suspects |= each->path;
        }
    }
}
#else
static void
start_watching(void)
{
}
#endif

/* Returns the place after the path's last original, or NULL. */
static Original *
load_path(PyObject *find, int index, Original *next)
{
    PyObject *rows = call_function(find, path_names[index]);
    for (Py_ssize_t i = 0; rows != NULL && i < PyList_Size(rows); i++, next++) {
        assert(next < originals + MOST_ORIGINALS);
        if (!PyArg_ParseTuple(PyList_GET_ITEM(rows, i), "OUO", &next->owner, &next->name,
                              &next->original)) {
            return NULL;
        }
        next->path = 1U << index;
        next->code = PyFunction_Check(next->original)
                         ? Py_NewRef(PyFunction_GET_CODE(next->original))
                         : NULL;
    }
    return rows == NULL ? NULL : next; /* The list is kept: it owns the references. */
}

int
patched_init(void)
{
#define X(name) #name,
    static const char *const names[] = {FAST_PATHS(X)};
#undef X
    PyObject *find = import_name("aioev._originals", "originals");
    Original *next = find == NULL ? NULL : originals;
    for (int index = 0; next != NULL && index < FAST_PATH_COUNT; index++) {
        first_of_path[index] = next;
        path_names[index] = PyUnicode_InternFromString(names[index]);
        next = path_names[index] == NULL ? NULL : load_path(find, index, next);
    }
    Py_XDECREF(find);
    if (next == NULL) {
        return -1;
    }
    first_of_path[FAST_PATH_COUNT] = next;
    start_watching();
    return 0;
}

static PyObject *
ask_patched(PyObject *module, PyObject *const *args, Py_ssize_t nargs)
{
    for (int index = 0; nargs > 0 && index < FAST_PATH_COUNT; index++) {
        if (args[0] == path_names[index]) {
            int answer = nargs > 1 ? patched_on(args[1], 1U << index) : patched(1U << index);
            return answer < 0 ? NULL : PyBool_FromLong(answer);
        }
    }
    return PyErr_Format(PyExc_ValueError, "expected the interned name of a fast path");
}

PyMethodDef patched_functions[] = {
    {"patched", AS_METHOD(ask_patched), METH_FASTCALL,
     "patched($module, path, instance=<unrepresentable>, /)\n--\n\n"},
    {0},
};
