#include "support/calls.h"

PyObject *
call_inherited(PyObject *class, PyObject *name, PyObject *self, PyObject *const *args,
               Py_ssize_t nargs, PyObject *kwnames)
{
    PyObject *found = class_attribute_ref((PyTypeObject *)class, name);
    if (found == NULL) {
        return PyErr_Format(PyExc_AttributeError, "%R has no attribute %R", class, name);
    }
    /* As super() would: a mock, unlike a function, is not given `self`. */
    descrgetfunc bind = Py_TYPE(found)->tp_descr_get;
    PyObject *method =
        bind == NULL ? Py_NewRef(found) : bind(found, self, (PyObject *)Py_TYPE(self));
    Py_DECREF(found);
    if (method == NULL) {
        return NULL;
    }
    PyObject *result = PyObject_Vectorcall(method, args, (size_t)nargs, kwnames);
    Py_DECREF(method);
    return result;
}

int
error_restore(PyObject *earlier)
{
    if (earlier == NULL) {
        return PyErr_Occurred() ? -1 : 0;
    }
    PyObject *newer = PyErr_GetRaisedException();
    if (newer == NULL || newer == earlier) {
        Py_XDECREF(newer);
        PyErr_SetRaisedException(earlier);
    } else {
        PyException_SetContext(newer, earlier);
        PyErr_SetRaisedException(newer);
    }
    return -1;
}

PyObject *
except_begin(PyObject *exception)
{
    PyFrameObject *frame = PyEval_GetFrame();
    if (((PyBaseExceptionObject *)exception)->traceback == NULL && frame != NULL) {
        PyObject *raised = PyErr_GetRaisedException();
        PyErr_SetRaisedException(Py_NewRef(exception));
        PyTraceBack_Here(frame); /* Without memory, it stays without. */
        Py_XDECREF(PyErr_GetRaisedException());
        PyErr_SetRaisedException(raised);
    }
    return swap_handled_exception(Py_NewRef(exception));
}

void
except_end(PyObject *outer)
{
    Py_XDECREF(swap_handled_exception(outer));
}

static int
find_parameter(const Signature *signature, PyObject *keyword)
{
    for (int i = 0; i < signature->count; i++) {
        if (keyword == *signature->names[i]) {
            return i;
        }
    }
    for (int i = 0; i < signature->count; i++) {
        if (PyUnicode_Compare(keyword, *signature->names[i]) == 0) {
            return i;
        }
    }
    return -1;
}

int
parse_keywords(const Signature *signature, PyObject *const *args, Py_ssize_t nargs,
               PyObject *kwnames, PyObject **values)
{
    if (nargs > signature->positional && !signature->variadic) {
        PyErr_Format(PyExc_TypeError, "%s() takes at most %d positional arguments (%zd given)",
                     signature->function, signature->positional, nargs);
        return -1;
    }
    for (Py_ssize_t k = 0; kwnames != NULL && k < PyTuple_GET_SIZE(kwnames); k++) {
        PyObject *keyword = PyTuple_GET_ITEM(kwnames, k);
        int index = find_parameter(signature, keyword);
        if (index < 0 || values[index] != NULL) {
            PyErr_Format(PyExc_TypeError,
                         index < 0 ? "%s() got an unexpected keyword argument %R"
                                   : "%s() got multiple values for argument %R",
                         signature->function, keyword);
            return -1;
        }
        values[index] = args[nargs + k];
    }
    for (int i = 0; i < signature->required; i++) {
        if (values[i] == NULL) {
            PyErr_Format(PyExc_TypeError, "%s() missing 1 required positional argument: %R",
                         signature->function, *signature->names[i]);
            return -1;
        }
    }
    return 0;
}
