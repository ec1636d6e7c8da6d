#include "cpython/subclass.h"

PyTypeObject *
subclass_create(PyType_Spec *spec, PyObject *bases, size_t room)
{
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpecWithBases(spec, bases);
    if (type != NULL &&
        (size_t)type->tp_base->tp_basicsize > sizeof(PyObject) + (room * sizeof(PyObject *))) {
        raise_unexpected_python(type->tp_base->tp_name);
        Py_CLEAR(type);
    }
    return type;
}

int
subclass_add_methods(PyTypeObject *type, PyMethodDef *methods)
{
    for (PyMethodDef *method = methods; method->ml_name != NULL; method++) {
        PyObject *descriptor = PyDescr_NewMethod(type, method);
        if (descriptor == NULL) {
            return -1;
        }
        int status = PyDict_SetItemString(type->tp_dict, method->ml_name, descriptor);
        Py_DECREF(descriptor);
        if (status < 0) {
            return -1;
        }
    }
    PyType_Modified(type);
    return 0;
}
