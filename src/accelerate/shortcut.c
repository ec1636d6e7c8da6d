#include "accelerate/shortcut.h"

#include "accelerate/coroutine.h"
#include "accelerate/futures.h"
#include "cpython/coroutine_layout.h"

static PyTypeObject *ShortcutType;

static inline Outcome
start_method(const CVersion *version, Attempt *attempt)
{
    int usual = fields_read(version->shape, attempt->args[0], version->path, attempt->fields);
    Outcome outcome = usual < 0 ? FAILED : DECLINED;
    if (likely(usual > 0)) {
        outcome = version->start(attempt);
    }
    for (int i = version->shape->count; i-- > 0;) {
        Py_XDECREF(attempt->fields[i]);
    }
    return outcome;
}

static inline bool
fits_arguments(const CVersion *version, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    return nargs >= version->min_args && nargs <= version->max_args &&
           (kwnames == NULL || version->takes_keywords) &&
           (version->shape == NULL || Py_IS_TYPE(args[0], version->shape->class));
}

Outcome
shortcut_start(Shortcut *self, Attempt *attempt)
{
    const CVersion *version = self->version;
    bool fits = fits_arguments(version, attempt->args, attempt->nargs, attempt->kwnames);
    attempt->loop = fits ? running_plain_loop(version->path) : NULL;
    if (attempt->loop == NULL) {
        return DECLINED;
    }
    Outcome outcome =
        version->shape == NULL ? version->start(attempt) : start_method(version, attempt);
    assert((outcome == FAILED) == (PyErr_Occurred() != NULL));
    assert(outcome != DECLINED || (attempt->result == NULL && attempt->waiter == NULL));
    assert(outcome != WAITING || version->resume != NULL);
    Py_DECREF(attempt->loop);
    return outcome;
}

static PyObject *
call_plain_function(PyObject *callable, PyObject *const *args, size_t nargsf, PyObject *kwnames)
{
    Shortcut *self = (Shortcut *)callable;
    Attempt attempt;
    attempt_init(&attempt, self, args, PyVectorcall_NARGS(nargsf));
    attempt.kwnames = kwnames;
    Outcome outcome = shortcut_start(self, &attempt);
    if (likely(outcome == RETURNED)) {
        return attempt.result != NULL ? attempt.result : Py_NewRef(Py_None);
    }
    Py_XDECREF(attempt.result);
    return outcome == FAILED ? NULL : PyObject_Vectorcall(self->original, args, nargsf, kwnames);
}

static PyObject *
call_coroutine_function(PyObject *callable, PyObject *const *args, size_t nargsf, PyObject *kwnames)
{
    Shortcut *self = (Shortcut *)callable;
    const CVersion *version = self->version;
    Py_ssize_t nargs = PyVectorcall_NARGS(nargsf);
    bool fits = fits_arguments(version, args, nargs, kwnames);
    Loop *loop = fits ? running_plain_loop(version->path) : NULL;
    if (loop != NULL) {
        Py_DECREF(loop);
        return coroutine_new(self, args, nargs);
    }
    return PyObject_Vectorcall(self->original, args, nargsf, kwnames);
}

static PyObject *
Shortcut_bind(PyObject *self, PyObject *instance, PyObject *class)
{
    return null_if_none(instance) == NULL ? Py_NewRef(self) : PyMethod_New(self, instance);
}

/* Its attributes, `__class__` too, are the function's, which satisfies inspect and mock. */
static PyObject *
Shortcut_getattro(PyObject *self, PyObject *name)
{
    static const char *const own[] = {"__call__", "__get__", "__reduce__", "__reduce_ex__"};
    for (size_t i = 0; PyUnicode_Check(name) && i < sizeof own / sizeof *own; i++) {
        if (PyUnicode_CompareWithASCIIString(name, own[i]) == 0) {
            return PyObject_GenericGetAttr(self, name);
        }
    }
    return PyObject_GetAttr(((Shortcut *)self)->original, name);
}

static int
Shortcut_setattro(Shortcut *self, PyObject *name, PyObject *value)
{
    return PyObject_SetAttr(self->original, name, value);
}

static PyObject *
Shortcut_repr(Shortcut *self)
{
    return PyUnicode_FromFormat("<accelerated function %s>", self->version->name);
}

/* Pickled and copied by name, as a function is. */
static PyObject *
Shortcut_reduce(PyObject *self, PyObject *unused)
{
    return PyUnicode_FromString(((Shortcut *)self)->version->name);
}

static void
Shortcut_dealloc(Shortcut *self)
{
    clear_weak_references((PyObject *)self);
    Py_DECREF(self->original);
    ShortcutType->tp_free(self);
    Py_DECREF(ShortcutType);
}

static int
init_type(void)
{
    static PyMethodDef methods[] = {{"__reduce__", Shortcut_reduce, METH_NOARGS, NULL}, {0}};
    static PyMemberDef members[] = {
        {"__vectorcalloffset__", T_PYSSIZET, offsetof(Shortcut, vectorcall), READONLY, NULL},
        {"__weaklistoffset__", T_PYSSIZET, offsetof(Shortcut, weak_references), READONLY, NULL},
        {0},
    };
    PyType_Slot slots[] = {
        {Py_tp_dealloc, Shortcut_dealloc},
        {Py_tp_call, PyVectorcall_Call},
        {Py_tp_descr_get, Shortcut_bind},
        {Py_tp_getattro, Shortcut_getattro},
        {Py_tp_setattro, Shortcut_setattro},
        {Py_tp_repr, Shortcut_repr},
        {Py_tp_methods, methods},
        {Py_tp_members, members},
        {0},
    };
    PyType_Spec spec = {
        .name = "aioev._core.Shortcut",
        .basicsize = sizeof(Shortcut),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_HAVE_VECTORCALL |
                 Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_DISALLOW_INSTANTIATION,
        .slots = slots,
    };
    ShortcutType = (PyTypeObject *)PyType_FromSpec(&spec);
    return ShortcutType == NULL ? -1 : 0;
}

static const CVersion *
find_version(const char *name)
{
    static const CVersion *const tables[] = {sleep_versions,   gather_versions, task_group_versions,
                                             timeout_versions, queue_versions,  lock_versions};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
        for (const CVersion *version = tables[i]; version->name != NULL; version++) {
            if (strcmp(version->name, name) == 0) {
                return version;
            }
        }
    }
    return NULL;
}

static inline bool
is_async(PyObject *function)
{
    return ((PyCodeObject *)PyFunction_GET_CODE(function))->co_flags & CO_COROUTINE;
}

static bool
can_stand_in(const CVersion *version, PyObject *owner, PyObject *original)
{
    if (!PyFunction_Check(original) || (version->shape != NULL && !PyType_Check(owner))) {
        return false;
    }
    return is_async(original) ? version->max_args <= MAX_ARGUMENTS : version->resume == NULL;
}

/* None if there is no C version. The caller holds a lock. */
static PyObject *
make_shortcut(PyObject *module, PyObject *args)
{
    const char *name;
    PyObject *owner, *original;
    if (!PyArg_ParseTuple(args, "sOO", &name, &owner, &original)) {
        return NULL;
    }
    const CVersion *version = find_version(name);
    if (version == NULL) {
        return Py_NewRef(Py_None);
    }
    if (!can_stand_in(version, owner, original)) {
        return PyErr_Format(PyExc_TypeError, "%R of %R is not asyncio's %s", original, owner, name);
    }
    /* Not at import, which programs that never accelerate would pay for. */
    if (ShortcutType == NULL && (futures_init() < 0 || coroutine_init_type() < 0 ||
                                 gather_init_type() < 0 || init_type() < 0)) {
        return NULL;
    }
    if ((version->shape != NULL && shape_bind(version->shape, (PyTypeObject *)owner) < 0) ||
        (version->study != NULL && version->study(original) < 0)) {
        return NULL;
    }
    Shortcut *self = (Shortcut *)PyType_GenericAlloc(ShortcutType, 0);
    if (self != NULL) {
        self->vectorcall = is_async(original) ? call_coroutine_function : call_plain_function;
        self->version = version;
        self->original = Py_NewRef(original);
    }
    return (PyObject *)self;
}

PyMethodDef shortcut_functions[] = {
    {"make_shortcut", make_shortcut, METH_VARARGS,
     "make_shortcut($module, name, owner, original, /)\n--\n\n"},
    {"check_coroutine_layout", check_coroutine_layout, METH_VARARGS,
     "check_coroutine_layout($module, unstarted, closed, /)\n--\n\n"},
    {"check_inline_values", check_inline_values, METH_O,
     "check_inline_values($module, cls, /)\n--\n\n"},
    {0},
};
