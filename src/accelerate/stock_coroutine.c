#include "accelerate/stock_coroutine.h"

COLD void
stock_coroutine_discard(PyObject *stock)
{
    PyObject *raised = PyErr_GetRaisedException();
    if (discard_result(call_method(STR(close), stock)) < 0) {
        PyErr_WriteUnraisable(stock);
    }
    Py_DECREF(stock);
    error_restore(raised);
}

PyObject *
stock_coroutine_new(Coroutine *self)
{
    PyObject *args[MAX_ARGUMENTS];
    for (int i = 0; i < self->nargs; i++) {
        args[i] = new_ref_or_none(self->args[i]);
    }
    PyObject *stock = PyObject_Vectorcall(self->shortcut->original, args, self->nargs, NULL);
    for (int i = 0; i < self->nargs; i++) {
        Py_DECREF(args[i]);
    }
    return stock;
}

int
stock_coroutine_take_over(Coroutine *self)
{
    self->progress = RUNNING;
    PyObject *stock = stock_coroutine_new(self);
    coroutine_retire(self, stock);
    return stock == NULL ? -1 : 0;
}

static PyObject *
get_stock(Coroutine *self)
{
    if (self->progress == CREATED && stock_coroutine_take_over(self) < 0) {
        return NULL;
    }
    if (self->stock != NULL) {
        return Py_NewRef(self->stock);
    }
    PyObject *stock = stock_coroutine_new(self);
    /* Meanwhile, the collector or another thread may have made one too, or have finished ours. */
    if (stock != NULL && (self->stock != NULL || self->progress == CLOSED)) {
        stock_coroutine_discard(Py_NewRef(stock));
    } else {
        self->stock = stock == NULL ? self->stock : Py_NewRef(stock);
    }
    return stock;
}

static PyObject *
read_attribute(Coroutine *self, const char *name)
{
    Progress progress = self->progress;
    if (progress != DELEGATED) {
        if (strcmp(name, "cr_running") == 0) {
            return PyBool_FromLong(progress == RUNNING);
        }
        if (strcmp(name, "cr_suspended") == 0) {
            return PyBool_FromLong(progress == SUSPENDED);
        }
        if (strcmp(name, "cr_state") == 0) {
            static const char *const states[] = {"CORO_CREATED", "CORO_RUNNING", "CORO_SUSPENDED",
                                                 "CORO_CLOSED"};
            return PyUnicode_FromString(states[progress]);
        }
        /* On 3.12.0, a stock coroutine that is closed before it starts would keep its frame. */
        if (strcmp(name, "cr_frame") == 0 && progress == CLOSED) {
            return Py_NewRef(Py_None);
        }
        if (strcmp(name, "cr_await") == 0) {
            PyObject *waiter = new_ref_or_none(progress == SUSPENDED ? self->waiter : NULL);
            if (waiter != Py_None) {
                Py_SETREF(waiter, PyObject_GetIter(waiter));
            }
            return waiter;
        }
    }
    PyObject *stock = get_stock(self);
    if (stock != NULL) {
        Py_SETREF(stock, PyObject_GetAttrString(stock, name));
    }
    return stock;
}

PyObject *
stock_coroutine_get_attribute(PyObject *self, void *name)
{
    PyObject *value;
    WITH_OBJECT_LOCKED(self, value = read_attribute((Coroutine *)self, name));
    return value;
}

static int
set_attribute(PyObject *self, PyObject *value, void *name)
{
    PyObject *stock;
    WITH_OBJECT_LOCKED(self, stock = get_stock((Coroutine *)self));
    int status = stock == NULL ? -1 : PyObject_SetAttrString(stock, name, value);
    Py_XDECREF(stock);
    return status;
}

static PyObject *
get_class(PyObject *self, void *unused)
{
    return Py_NewRef(&PyCoro_Type);
}

PyObject *
stock_coroutine_repr(PyObject *self)
{
    PyObject *name = stock_coroutine_get_attribute(self, "__qualname__");
    if (name != NULL) {
        Py_SETREF(name, PyUnicode_FromFormat("<coroutine object %S at %p>", name, self));
    }
    return name;
}

#define ATTRIBUTE(name, setter) {name, stock_coroutine_get_attribute, setter, NULL, name}
PyGetSetDef stock_coroutine_getsets[] = {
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
