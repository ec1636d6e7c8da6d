#include "cpython/returning.h"

#include "support/pool.h"

static PyStopIterationObject *spare;

/* Reuse changes a tuple in place, so it must know of every field: a new one may be a cache. */
enum { KNOWN_TUPLE_HEAD = sizeof(PyVarObject) + (PYTHON_3_14 ? sizeof(Py_hash_t) : 0) };
static bool may_reuse;

int
returning_init(void)
{
    bool is_known = PyTuple_Type.tp_basicsize == KNOWN_TUPLE_HEAD &&
                    ((PyTypeObject *)PyExc_StopIteration)->tp_basicsize == sizeof *spare;
    may_reuse = is_known && POOL_CAPACITY > 0;
    return is_known ? 0 : note_surprise("StopIteration");
}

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
return_reusing_stop(PyObject *value)
{
    if (!may_reuse || value == Py_None) {
        return return_from_next(value);
    }
    PyObject *stop = (PyObject *)spare;
    spare = NULL;
    if (likely(stop != NULL && is_untouched((PyStopIterationObject *)stop))) {
        PyObject *args = ((PyStopIterationObject *)stop)->args;
        replace_value((PyStopIterationObject *)stop, value);
        /* The collector stops tracking a tuple that holds only None, as the spare's did. */
        if (unlikely(!PyObject_GC_IsTracked(args))) {
            PyObject_GC_Track(args);
        }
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

static void
make_young(PyObject *object)
{
    if (object != NULL && PyObject_GC_IsTracked(object)) {
        PyObject_GC_UnTrack(object);
        PyObject_GC_Track(object);
    }
}

void
recycle_stop(PyObject *stop)
{
    if (likely(is_untouched((PyStopIterationObject *)stop))) {
        replace_value((PyStopIterationObject *)stop, Py_NewRef(Py_None));
        if (likely(spare == NULL)) {
            spare = (PyStopIterationObject *)stop;
            return;
        }
    } else {
        /* The program has kept it. As a spare it may have been set aside by gc.freeze(). */
        make_young(stop);
        make_young(((PyStopIterationObject *)stop)->args);
    }
    Py_DECREF(stop);
}
