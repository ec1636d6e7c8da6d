#include "cpython/returning.h"

#include "support/pool.h"

static PyStopIterationObject *spare;

PyObject *
return_from_next(PyObject *value)
{
    if (value == Py_None) { /* Returning NULL with no exception means the same. */
        Py_DECREF(value);
        return NULL;
    }
    /* Calling the class would cost more than the rest of the await. */
    PyTypeObject *type = (PyTypeObject *)PyExc_StopIteration;
    PyObject *args = PyTuple_Pack(1, value);
    PyStopIterationObject *stop =
        args == NULL ? NULL : (PyStopIterationObject *)type->tp_alloc(type, 0);
    if (stop == NULL) {
        Py_XDECREF(args);
        Py_DECREF(value);
        return NULL;
    }
    stop->args = args;
    stop->value = value;
    PyErr_SetRaisedException((PyObject *)stop);
    return NULL;
}

PyObject *
return_from_send(PyObject *value)
{
    if (return_from_next(value) == NULL && !PyErr_Occurred()) {
        PyErr_SetNone(PyExc_StopIteration);
    }
    return NULL;
}

/* Nothing else refers to it, and nothing has been added to it. */
static inline bool
is_untouched(PyStopIterationObject *stop)
{
    return Py_REFCNT(stop) == 1 && stop->args != NULL && Py_REFCNT(stop->args) == 1 &&
           PyTuple_GET_SIZE(stop->args) == 1 && stop->dict == NULL && stop->traceback == NULL &&
           stop->context == NULL && stop->cause == NULL && !stop->suppress_context;
}

/* `value` is stolen. */
static inline void
replace_value(PyStopIterationObject *stop, PyObject *value)
{
    PyObject *old_item = PyTuple_GET_ITEM(stop->args, 0), *old_value = stop->value;
    PyTuple_SET_ITEM(stop->args, 0, Py_NewRef(value));
#if PYTHON_3_14
    ((PyTupleObject *)stop->args)->ob_hash = -1;
#endif
    stop->value = value;
    Py_DECREF(old_item);
    Py_XDECREF(old_value);
}

PyObject *
stop_raise(PyObject *value)
{
    if (POOL_CAPACITY == 0 || value == Py_None) {
        return return_from_next(value);
    }
    PyObject *stop = (PyObject *)spare;
    spare = NULL;
    if (likely(stop != NULL && is_untouched((PyStopIterationObject *)stop))) {
        replace_value((PyStopIterationObject *)stop, value);
    } else {
        Py_XDECREF(stop);
        return_from_next(value);
        if (!PyErr_ExceptionMatches(PyExc_StopIteration)) {
            return NULL;
        }
        stop = PyErr_GetRaisedException();
    }
    PyErr_SetRaisedException(Py_NewRef(stop));
    return stop;
}

void
stop_recycle(PyObject *stop)
{
    if (likely(is_untouched((PyStopIterationObject *)stop))) {
        replace_value((PyStopIterationObject *)stop, Py_NewRef(Py_None));
        if (likely(spare == NULL)) {
            spare = (PyStopIterationObject *)stop;
            return;
        }
    }
    Py_DECREF(stop);
}
