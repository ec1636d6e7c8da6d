#include "accelerate/twin.h"

COLD void
twin_discard(PyObject *twin)
{
    PyObject *raised = PyErr_GetRaisedException();
    if (discard_result(call_method(STR(close), twin)) < 0) {
        PyErr_WriteUnraisable(twin);
    }
    Py_DECREF(twin);
    error_restore(raised);
}

PyObject *
twin_new(Coroutine *self)
{
    PyObject *args[MAX_ARGUMENTS];
    for (int i = 0; i < self->nargs; i++) {
        args[i] = new_ref_or_none(self->args[i]);
    }
    PyObject *twin = PyObject_Vectorcall(self->shortcut->original, args, self->nargs, NULL);
    for (int i = 0; i < self->nargs; i++) {
        Py_DECREF(args[i]);
    }
    return twin;
}

int
twin_take_over(Coroutine *self)
{
    self->phase = RUNNING;
    PyObject *twin = twin_new(self);
    coroutine_retire(self, twin);
    return twin == NULL ? -1 : 0;
}

static PyObject *
get_twin(Coroutine *self)
{
    if (self->phase == CREATED && twin_take_over(self) < 0) {
        return NULL;
    }
    if (self->twin != NULL) {
        return Py_NewRef(self->twin);
    }
    const Helper *helper = self->shortcut->helper;
    PyObject *waiter = Py_XNewRef(self->waiter), *scratch = NULL;
    PyObject *twin = (waiter != NULL && helper->rehearse != NULL)
                         ? helper->rehearse(self->shortcut->original, waiter, &scratch)
                         : twin_new(self);
    Py_XDECREF(scratch);
    Py_XDECREF(waiter);
    if (twin != NULL && (self->twin != NULL || self->phase == CLOSED)) {
        twin_discard(Py_NewRef(twin));
    } else {
        self->twin = twin == NULL ? self->twin : Py_NewRef(twin);
    }
    return twin;
}

static PyObject *
read_attribute(Coroutine *self, const char *name)
{
    Phase phase = self->phase;
    if (phase != DELEGATED) {
        if (strcmp(name, "cr_running") == 0) {
            return PyBool_FromLong(phase == RUNNING);
        }
        if (strcmp(name, "cr_suspended") == 0) {
            return PyBool_FromLong(phase == SUSPENDED);
        }
        if (strcmp(name, "cr_state") == 0) {
            static const char *const states[] = {"CORO_CREATED", "CORO_RUNNING", "CORO_SUSPENDED",
                                                 "CORO_CLOSED"};
            return PyUnicode_FromString(states[phase]);
        }
        if (strcmp(name, "cr_await") == 0 &&
            (phase != SUSPENDED || self->shortcut->helper->rehearse == NULL)) {
            PyObject *waiter = new_ref_or_none(phase == SUSPENDED ? self->waiter : NULL);
            if (waiter != Py_None) {
                Py_SETREF(waiter, PyObject_GetIter(waiter));
            }
            return waiter;
        }
    }
    PyObject *twin = get_twin(self);
    if (twin != NULL) {
        Py_SETREF(twin, PyObject_GetAttrString(twin, name));
    }
    return twin;
}

PyObject *
twin_get_attribute(PyObject *self, void *name)
{
    PyObject *value;
    WITH_OBJECT_LOCKED(self, value = read_attribute((Coroutine *)self, name));
    return value;
}

static int
set_attribute(PyObject *self, PyObject *value, void *name)
{
    PyObject *twin;
    WITH_OBJECT_LOCKED(self, twin = get_twin((Coroutine *)self));
    int status = twin == NULL ? -1 : PyObject_SetAttrString(twin, name, value);
    Py_XDECREF(twin);
    return status;
}

static PyObject *
get_class(PyObject *self, void *unused)
{
    return Py_NewRef(&PyCoro_Type);
}

PyObject *
twin_repr(PyObject *self)
{
    PyObject *name = twin_get_attribute(self, "__qualname__");
    if (name != NULL) {
        Py_SETREF(name, PyUnicode_FromFormat("<coroutine object %S at %p>", name, self));
    }
    return name;
}

#define ATTRIBUTE(name, setter) {name, twin_get_attribute, setter, NULL, name}
PyGetSetDef twin_getsets[] = {
    {.name = "__class__", .get = get_class},
    ATTRIBUTE("__name__", set_attribute),
    ATTRIBUTE("__qualname__", set_attribute),
    ATTRIBUTE("cr_await", NULL),
    ATTRIBUTE("cr_code", NULL),
    ATTRIBUTE("cr_frame", NULL),
    ATTRIBUTE("cr_origin", NULL),
    ATTRIBUTE("cr_running", NULL),
    ATTRIBUTE("cr_suspended", NULL),
#if PYTHON_3_15
    ATTRIBUTE("cr_state", NULL),
#endif
    {0},
};
