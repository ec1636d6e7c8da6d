#include "accelerate/shortcut.h"

#include "accelerate/coroutine.h"
#include "accelerate/futures.h"

static PyTypeObject *ShortcutType;

static bool
is_still_bound(const Assumption *assumption)
{
    PyObject *found = PyType_Check(assumption->owner)
                          ? class_attribute((PyTypeObject *)assumption->owner, assumption->name)
                          : PyDict_GetItem(assumption->owner, assumption->name);
    return found == assumption->function || (found != NULL && Py_IS_TYPE(found, ShortcutType) &&
                                             ((Shortcut *)found)->original == assumption->function);
}

/* The first may be bound to anything: whatever has called the shortcut means to run it. */
static __attribute__((noinline)) bool
are_still_bound(Shortcut *self)
{
    unsigned version = self->class == NULL ? 0 : self->class->tp_version_tag;
    for (Py_ssize_t i = 1; i < Py_SIZE(self); i++) {
        if (!is_still_bound(&self->assumptions[i])) {
            return false;
        }
    }
    self->class_version = version;
    return true;
}

static inline bool
assumptions_hold(Shortcut *self)
{
    uintptr_t changes = 0;
    for (const Assumption *each = self->assumptions; each < self->assumptions + Py_SIZE(self);
         each++) {
        changes |=
            (uintptr_t)((PyFunctionObject *)each->function)->func_code ^ (uintptr_t)each->code;
    }
    bool is_same_class = Py_SIZE(self) == 1 || (self->class_version != 0 &&
                                                self->class_version == self->class->tp_version_tag);
    return changes == 0 && (is_same_class || are_still_bound(self));
}

static inline Outcome
start_method(const Helper *helper, Call *call)
{
    int usual = fields_read(helper->shape, call->args[0], call->fields);
    Outcome outcome = usual < 0 ? FAILED : DECLINED;
    if (likely(usual > 0)) {
        outcome = helper->start(call);
    }
    for (int i = helper->shape->count; i-- > 0;) {
        Py_XDECREF(call->fields[i]);
    }
    return outcome;
}

static inline bool
fits_arguments(const Helper *helper, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    return nargs >= helper->min_args && nargs <= helper->max_args &&
           (kwnames == NULL || helper->takes_keywords) &&
           (helper->shape == NULL || (PyObject *)Py_TYPE(args[0]) == *helper->shape->class);
}

Outcome
shortcut_start(Shortcut *self, Call *call)
{
    const Helper *helper = self->helper;
    bool fits = fits_arguments(helper, call->args, call->nargs, call->kwnames);
    call->loop = fits ? running_plain_loop() : NULL;
    if (call->loop == NULL) {
        return DECLINED;
    }
    Outcome outcome = DECLINED;
    if (likely(assumptions_hold(self))) {
        outcome = helper->shape == NULL ? helper->start(call) : start_method(helper, call);
    }
    Py_DECREF(call->loop);
    return outcome;
}

static PyObject *
call_plain_function(PyObject *callable, PyObject *const *args, size_t nargsf, PyObject *kwnames)
{
    Shortcut *self = (Shortcut *)callable;
    Call call;
    call_init(&call, self, args, PyVectorcall_NARGS(nargsf));
    call.kwnames = kwnames;
    Outcome outcome = shortcut_start(self, &call);
    if (likely(outcome == RETURNED)) {
        return call.result != NULL ? call.result : Py_NewRef(Py_None);
    }
    Py_XDECREF(call.result);
    return outcome == FAILED ? NULL : PyObject_Vectorcall(self->original, args, nargsf, kwnames);
}

static PyObject *
call_coroutine_function(PyObject *callable, PyObject *const *args, size_t nargsf, PyObject *kwnames)
{
    Shortcut *self = (Shortcut *)callable;
    const Helper *helper = self->helper;
    Py_ssize_t nargs = PyVectorcall_NARGS(nargsf);
    const Assumption *own = &self->assumptions[0];
    bool is_promising = fits_arguments(helper, args, nargs, kwnames) &&
                        ((PyFunctionObject *)self->original)->func_code == own->code &&
                        (helper->looks_promising == NULL || helper->looks_promising(args));
    Loop *loop = is_promising ? running_plain_loop() : NULL;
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
    return PyUnicode_FromFormat("<accelerated function %s>", self->helper->name);
}

/* Pickled and copied by name, as a function is. */
static PyObject *
Shortcut_reduce(PyObject *self, PyObject *unused)
{
    return PyUnicode_FromString(((Shortcut *)self)->helper->name);
}

static void
Shortcut_dealloc(Shortcut *self)
{
    clear_weak_references((PyObject *)self);
    for (Py_ssize_t i = 0; i < Py_SIZE(self); i++) {
        Assumption *each = &self->assumptions[i];
        Py_XDECREF(each->owner);
        Py_XDECREF(each->name);
        Py_XDECREF(each->function);
        Py_XDECREF(each->code);
    }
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
        .itemsize = sizeof(Assumption),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_HAVE_VECTORCALL |
                 Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_DISALLOW_INSTANTIATION,
        .slots = slots,
    };
    ShortcutType = (PyTypeObject *)PyType_FromSpec(&spec);
    return ShortcutType == NULL ? -1 : 0;
}

static const Helper *
find_helper(const char *name)
{
    static const Helper *const tables[] = {sleep_helpers,   gather_helpers, task_group_helpers,
                                           timeout_helpers, queue_helpers,  lock_helpers,
                                           stream_helpers};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
        for (const Helper *helper = tables[i]; helper->name != NULL; helper++) {
            if (strcmp(helper->name, name) == 0) {
                return helper;
            }
        }
    }
    PyErr_Format(PyExc_LookupError, "there is no C version of %s", name);
    return NULL;
}

static int
read_assumption(PyObject *triple, Assumption *assumption)
{
    PyObject *owner, *name, *function;
    if (!PyTuple_Check(triple)) {
        PyErr_Format(PyExc_TypeError, "%R is not a tuple", triple);
        return -1;
    }
    if (!PyArg_ParseTuple(triple, "OUO!", &owner, &name, &PyFunction_Type, &function)) {
        return -1;
    }
    if (!PyType_Check(owner) && !PyDict_Check(owner)) {
        PyErr_Format(PyExc_TypeError, "%R is neither a class nor a namespace", owner);
        return -1;
    }
    *assumption = (Assumption){Py_NewRef(owner), Py_NewRef(name), Py_NewRef(function),
                               Py_NewRef(PyFunction_GET_CODE(function))};
    return 0;
}

static PyTypeObject *
find_common_class(Shortcut *self)
{
    PyObject *owner = self->assumptions[Py_SIZE(self) - 1].owner;
    for (Py_ssize_t i = 1; i < Py_SIZE(self); i++) {
        if (self->assumptions[i].owner != owner) {
            return NULL;
        }
    }
    return PyType_Check(owner) ? (PyTypeObject *)owner : NULL;
}

static PyObject *
make_shortcut(PyObject *module, PyObject *args)
{
    const char *name;
    PyObject *assumptions;
    unsigned traits;
    if (!PyArg_ParseTuple(args, "sO!I", &name, &PyTuple_Type, &assumptions, &traits)) {
        return NULL;
    }
    /* Not at import, which programs that never accelerate would pay for. The caller has a lock. */
    if (ShortcutType == NULL &&
        (borrowed_init() < 0 || fields_init() < 0 || coroutine_init_type() < 0 ||
         gather_init_type() < 0 || init_type() < 0)) {
        return NULL;
    }
    const Helper *helper = find_helper(name);
    Py_ssize_t count = PyTuple_GET_SIZE(assumptions);
    Shortcut *self = helper == NULL ? NULL : (Shortcut *)PyType_GenericAlloc(ShortcutType, count);
    for (Py_ssize_t i = 0; self != NULL && i < count; i++) {
        if (read_assumption(PyTuple_GET_ITEM(assumptions, i), &self->assumptions[i]) < 0) {
            Py_CLEAR(self);
        }
    }
    if (self == NULL) {
        return NULL;
    }
    PyCodeObject *code = count == 0 ? NULL : (PyCodeObject *)self->assumptions[0].code;
    bool is_async = code != NULL && (code->co_flags & CO_COROUTINE);
    if (code == NULL || (is_async ? helper->max_args > MAX_ARGUMENTS : helper->resume != NULL)) {
        Py_DECREF(self);
        return PyErr_Format(PyExc_TypeError, "the first assumption must be asyncio's %s", name);
    }
    self->vectorcall = is_async ? call_coroutine_function : call_plain_function;
    self->helper = helper;
    self->original = self->assumptions[0].function;
    self->traits = traits;
    self->class = find_common_class(self);
    return (PyObject *)self;
}

PyMethodDef shortcut_functions[] = {
    {"make_shortcut", make_shortcut, METH_VARARGS,
     "make_shortcut($module, name, assumptions, traits, /)\n--\n\n"},
    {0},
};
