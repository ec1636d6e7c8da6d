#include "cpython/patched.h"

#include "support/calls.h"

typedef struct {
    FastPaths path;
    PyTypeObject *class; /* that has the name, or NULL for a module's name */
    PyObject *namespace; /* of that module */
    PyObject *name;      /* interned; NULL ends a list */
    PyObject *original;  /* a marker that matches nothing, if it was replaced before we came */
    PyObject *stand_in;  /* what accelerate() puts in its place, which counts as the original */
    PyObject *code;      /* of a Python function, which some tracers swap; otherwise NULL */
} Original;

/* A list for each path that is watched. None is ever freed. */
static Original *_Atomic originals[FAST_PATH_COUNT];
static PyObject *path_names[FAST_PATH_COUNT];
static PyObject *loop_method_names; /* a set, since each run assigns to several attributes */

static_assert(FAST_PATH_COUNT < 64, "each path needs a bit of FastPaths");
#define ALL_PATHS ((1ULL << FAST_PATH_COUNT) - 1)

enum { FIRST_ACCELERATED_INDEX = FAST_INDEX_SLEEP };

static _Atomic FastPaths watched_paths;

// NOLINTBEGIN(bugprone-macro-parentheses): `each` is being declared
#define FOR_EACH_ORIGINAL(each, paths)                                                             \
    for (FastPaths left = watched_paths & (paths); left != 0; left &= left - 1)                    \
        for (Original *each = originals[__builtin_ctzll(left)]; (each)->name != NULL; (each)++)
// NOLINTEND(bugprone-macro-parentheses)

static inline bool
has_name(const Original *self, PyObject *name)
{
    return name == self->name || !PyUnicode_CheckExact(name) ||
           (!PyUnicode_CHECK_INTERNED(name) && PyUnicode_Compare(name, self->name) == 0);
}

static inline bool
counts_as_original(const Original *self, PyObject *value)
{
    return value == self->original || value == self->stand_in;
}

static bool
is_in_place(const Original *self)
{
    if (self->code != NULL && PyFunction_GET_CODE(self->original) != self->code) {
        return false;
    }
    PyObject *type, *raised, *traceback; /* A lookup that misses its cache would clear these. */
    PyErr_Fetch(&type, &raised, &traceback);
    PyObject *value = self->class != NULL ? class_attribute(self->class, self->name)
                                          : PyDict_GetItemWithError(self->namespace, self->name);
    PyErr_Restore(type, raised, traceback);
    return counts_as_original(self, value);
}

static void note_in_place(FastPaths paths);

bool
patched_look(FastPaths paths)
{
    if ((paths & ~watched_paths) != 0) {
        return true;
    }
    FOR_EACH_ORIGINAL (each, paths) {
        if (!is_in_place(each)) {
            return true;
        }
    }
    note_in_place(paths);
    return false;
}

/* Instances and subclasses */

static bool
is_bound_original(const Original *self, PyObject *method, PyObject *object)
{
    if (PyMethod_Check(method)) {
        return PyMethod_GET_SELF(method) == object &&
               counts_as_original(self, PyMethod_GET_FUNCTION(method));
    }
    return PyCFunction_Check(method) && PyCFunction_GET_SELF(method) == object &&
           Py_IS_TYPE(self->original, &PyMethodDescr_Type) &&
           ((PyCFunctionObject *)method)->m_ml == ((PyMethodDescrObject *)self->original)->d_method;
}

static inline bool
may_override_on_instances(PyTypeObject *type)
{
    return type->tp_dictoffset != 0 || PyType_HasFeature(type, Py_TPFLAGS_MANAGED_DICT) ||
           type->tp_getattro != PyObject_GenericGetAttr;
}

static int
is_overridden_on(PyObject *object, const Original *self)
{
    PyTypeObject *type = Py_TYPE(object);
    if (self->class == NULL || !PyObject_TypeCheck(object, self->class)) {
        return 0;
    }
    if (type != self->class && !counts_as_original(self, class_attribute(type, self->name))) {
        return 1;
    }
    bool is_method = PyType_HasFeature(Py_TYPE(self->original), Py_TPFLAGS_METHOD_DESCRIPTOR);
    if (!is_method || !may_override_on_instances(type)) {
        return 0;
    }
    PyObject *method = PyObject_GetAttr(object, self->name);
    if (method == NULL) {
        return -1;
    }
    bool is_original = is_bound_original(self, method, object);
    Py_DECREF(method);
    return !is_original;
}

int
patched_on(PyObject *object, FastPaths paths)
{
    if (patched(paths)) {
        return 1;
    }
    FOR_EACH_ORIGINAL (each, paths) {
        int overridden = is_overridden_on(object, each);
        if (overridden != 0) {
            return overridden;
        }
    }
    return 0;
}

bool
patched_by_attribute(PyObject *name, FastPaths paths)
{
    FOR_EACH_ORIGINAL (each, paths) {
        if (each->class != NULL && has_name(each, name)) {
            return true;
        }
    }
    return false;
}

/* A loop's overrides */

static inline bool
is_loop_method(const Original *self)
{
    return (PyObject *)self->class == state.SelectorEventLoop;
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
    FOR_EACH_ORIGINAL (each, ALL_PATHS) {
        if (is_loop_method(each) && (hides_attributes || !class_has_our_method(type, each))) {
            found |= each->path;
        }
    }
    overrides->on_class = found;
    overrides->class_version = type->tp_version_tag;
}

int
overrides_note_attribute(Overrides *overrides, PyObject *loop, PyObject *name)
{
    int matters = PyUnicode_CheckExact(name) ? PySet_Contains(loop_method_names, name) : 1;
    if (matters <= 0) {
        return matters;
    }
    PyObject *attributes = PyObject_GenericGetDict(loop, NULL);
    if (attributes == NULL) {
        return -1;
    }
    FastPaths found = 0;
    FOR_EACH_ORIGINAL (each, ALL_PATHS) {
        if (is_loop_method(each) && PyDict_GetItem(attributes, each->name) != NULL) {
            found |= each->path;
        }
    }
    overrides->on_instance = found;
    Py_DECREF(attributes);
    return 0;
}

#if PYTHON_3_12

/* Watchers */

_Atomic FastPaths patched_suspects = ALL_PATHS;
static int dict_watcher = -1;

/* The namespaces that decide what the name means: its module's, or those of its class's bases. */
static PyObject *
namespace_at(const Original *self, Py_ssize_t index)
{
    if (self->class == NULL) {
        return index == 0 ? self->namespace : NULL;
    }
    PyObject *bases = self->class->tp_mro;
    /* A static type has no tp_dict. It cannot change, and nor can the bases after it. */
    return index < PyTuple_GET_SIZE(bases)
               ? ((PyTypeObject *)PyTuple_GET_ITEM(bases, index))->tp_dict
               : NULL;
}

static bool
depends_on(const Original *self, PyObject *namespace)
{
    PyObject *each;
    for (Py_ssize_t i = 0; (each = namespace_at(self, i)) != NULL && each != namespace; i++) {
    }
    return each != NULL;
}

static int
note_assignment(PyDict_WatchEvent event, PyObject *namespace, PyObject *key, PyObject *value)
{
    bool is_one_name = event == PyDict_EVENT_ADDED || event == PyDict_EVENT_MODIFIED ||
                       event == PyDict_EVENT_DELETED;
    FOR_EACH_ORIGINAL (each, ALL_PATHS) {
        if (!is_one_name || (has_name(each, key) && !counts_as_original(each, value) &&
                             depends_on(each, namespace))) {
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
    FOR_EACH_ORIGINAL (each, ALL_PATHS) {
        if (each->original == (PyObject *)function) {
            patched_suspects |= each->path;
        }
    }
    return 0;
}

static void
prepare_watching(void)
{
    dict_watcher = PyDict_AddWatcher(note_assignment);
    if (dict_watcher < 0 || PyFunction_AddWatcher(note_new_code) < 0) {
        PyErr_Clear(); /* An interpreter has few. Without them, every path stays suspect. */
        dict_watcher = -1;
    }
}

static int
start_watching(int index, Py_ssize_t count)
{
    FastPaths path = 1ULL << index;
    if (dict_watcher < 0) {
        return 0;
    }
    patched_suspects &= ~path;
    FOR_EACH_ORIGINAL (each, path) {
        PyObject *namespace;
        for (Py_ssize_t i = 0; (namespace = namespace_at(each, i)) != NULL; i++) {
            if (PyDict_Watch(dict_watcher, namespace) < 0) {
                PyErr_Clear();
                patched_suspects |= path;
            }
        }
        if (!is_in_place(each)) {
            patched_suspects |= path;
        }
    }
    return 0;
}

/* A watcher speaks before the change, which may be yet to come, so a suspect stays one for good. */
static void
note_in_place(FastPaths paths)
{
}

#else

/* Guards */

Guard *patched_guards[FAST_PATH_COUNT];
static Guard no_guards;

static void
prepare_watching(void)
{
    for (int index = 0; index < FAST_PATH_COUNT; index++) {
        patched_guards[index] = &no_guards;
    }
}

static int
start_watching(int index, Py_ssize_t count)
{
    Guard *guards = PyMem_Calloc(((size_t)count * 2) + 1, sizeof *guards);
    if (guards == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    patched_guards[index] = guards;
    return 0;
}

static void
add_guard(Guard *guards, const void *word)
{
    while (guards->word != NULL && guards->word != word) {
        guards++;
    }
    *guards = (Guard){word, guard_read(word)};
}

static void
renew_guards(Guard *guards, FastPaths path)
{
    FOR_EACH_ORIGINAL (each, path) {
        if (each->class != NULL && each->class->tp_version_tag == 0) {
            return; /* CPython has run out of versions, so the old guards must go on failing. */
        }
    }
    FOR_EACH_ORIGINAL (each, path) {
        if (each->class != NULL) {
            add_guard(guards, &each->class->tp_version_tag); /* and the padding after it */
        } else {
            add_guard(guards, &((PyDictObject *)each->namespace)->ma_version_tag);
        }
        if (each->code != NULL) {
            add_guard(guards, (void *)&((PyFunctionObject *)each->original)->func_code);
        }
    }
}

static void
note_in_place(FastPaths paths)
{
    for (; paths != 0; paths &= paths - 1) {
        int index = __builtin_ctzll(paths);
        if (patched_guards[index] != &no_guards) {
            renew_guards(patched_guards[index], 1ULL << index);
        }
    }
}

#endif

/* Loading the tables */

static int
read_row(PyObject *row, Original *self)
{
    PyObject *owner;
    if (!PyArg_ParseTuple(row, "OUOO", &owner, &self->name, &self->original, &self->stand_in)) {
        return -1;
    }
    if (!PyUnicode_CHECK_INTERNED(self->name) || !(PyType_Check(owner) || PyDict_Check(owner))) {
        PyErr_Format(PyExc_TypeError, "%R is no interned name of a class or a namespace", row);
        return -1;
    }
    self->class = PyType_Check(owner) ? (PyTypeObject *)owner : NULL;
    self->namespace = PyType_Check(owner) ? NULL : owner;
    if (PyFunction_Check(self->original)) {
        self->code = Py_NewRef(PyFunction_GET_CODE(self->original));
    }
    return 0;
}

/* `rows` is a tuple of _originals.Row. */
static int
watch_path(int index, PyObject *rows)
{
    Py_ssize_t count = PyTuple_Size(rows);
    if (count < 0) {
        return -1;
    }
    Original *list = PyMem_Calloc((size_t)count + 1, sizeof *list);
    if (list == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    FastPaths path = 1ULL << index;
    for (Py_ssize_t i = 0; i < count; i++) {
        list[i].path = path;
        if (read_row(PyTuple_GET_ITEM(rows, i), &list[i]) < 0 ||
            (is_loop_method(&list[i]) && PySet_Add(loop_method_names, list[i].name) < 0)) {
            PyMem_Free(list);
            return -1;
        }
    }
    Py_INCREF(rows); /* for good: the list borrows from it */
    originals[index] = list;
    watched_paths |= path;
    return start_watching(index, count);
}

int
patched_init(void)
{
#define X(name) #name,
    static const char *const names[] = {FAST_PATHS(X) ACCELERATED_PATHS(X)};
#undef X
    for (int index = 0; index < FAST_PATH_COUNT; index++) {
        path_names[index] = PyUnicode_InternFromString(names[index]);
        if (path_names[index] == NULL) {
            return -1;
        }
    }
    prepare_watching();
    loop_method_names = PySet_New(NULL);
    PyObject *find = loop_method_names ? import_name("aioev._originals", "originals") : NULL;
    int status = find == NULL ? -1 : 0;
    for (int index = 0; status == 0 && index < FIRST_ACCELERATED_INDEX; index++) {
        PyObject *rows = call_function(find, path_names[index]);
        status = rows == NULL ? -1 : watch_path(index, rows);
        Py_XDECREF(rows);
    }
    Py_XDECREF(find);
    return status;
}

/* For Python */

static int
find_path(PyObject *name)
{
    for (int index = 0; index < FAST_PATH_COUNT; index++) {
        if (name == path_names[index]) {
            return index;
        }
    }
    PyErr_Format(PyExc_ValueError, "expected the interned name of a fast path");
    return -1;
}

static PyObject *
ask_patched(PyObject *module, PyObject *const *args, Py_ssize_t nargs)
{
    int index = find_path(nargs > 0 ? args[0] : NULL);
    if (index < 0) {
        return NULL;
    }
    int answer = nargs > 1 ? patched_on(args[1], 1ULL << index) : patched(1ULL << index);
    return answer < 0 ? NULL : PyBool_FromLong(answer);
}

static PyObject *
watch_originals(PyObject *module, PyObject *args)
{
    PyObject *name, *rows;
    int index = PyArg_ParseTuple(args, "UO!", &name, &PyTuple_Type, &rows) ? find_path(name) : -1;
    if (index >= 0 && originals[index] != NULL) {
        return PyErr_Format(PyExc_ValueError, "%U is watched already", name);
    }
    return none_or_error(index < 0 ? -1 : watch_path(index, rows));
}

PyMethodDef patched_functions[] = {
    {"patched", AS_METHOD(ask_patched), METH_FASTCALL,
     "patched($module, path, instance=<unrepresentable>, /)\n--\n\n"},
    {"watch_originals", watch_originals, METH_VARARGS,
     "watch_originals($module, path, rows, /)\n--\n\n"},
    {0},
};
