#include "cpython/coroutine_layout.h"

static bool
looks_closed(PyObject *coroutine)
{
    return Py_TYPE(coroutine)->tp_basicsize > FRAME_STATE_OFFSET &&
           ((int8_t *)coroutine)[FRAME_STATE_OFFSET] == CLOSED_FRAME_STATE;
}

PyObject *
check_coroutine_layout(PyObject *module, PyObject *args)
{
    PyObject *unstarted, *closed;
    if (!PyArg_ParseTuple(args, "O!O!", &PyCoro_Type, &unstarted, &PyCoro_Type, &closed)) {
        return NULL;
    }
    return PyBool_FromLong(!PYTHON_3_14 || (looks_closed(closed) && !looks_closed(unstarted)));
}
