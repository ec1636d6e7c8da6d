#include "helpers/returning.h"

#include "pool.h"
#include "task/await.h"

static PyStopIterationObject *spare;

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
        return await_return(value);
    }
    PyObject *stop = (PyObject *)spare;
    spare = NULL;
    if (likely(stop != NULL && is_untouched((PyStopIterationObject *)stop))) {
        replace_value((PyStopIterationObject *)stop, value);
    } else {
        Py_XDECREF(stop);
        await_return(value);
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
