#include "cpython/snapshot.h"

PyTypeObject *SnapshotType;
PyObject *empty_snapshot;

static int
is_expected(PyObject *referent, void *expected)
{
    return referent == expected && strcmp(Py_TYPE(referent)->tp_name, "hamt") == 0;
}

int
snapshot_init(void)
{
    PyObject *context = PyContext_New();
    if (context == NULL) {
        return -1;
    }
    if (PyContext_Type.tp_basicsize == sizeof(ContextFields)) {
        PyObject *variables = ((ContextFields *)context)->variables;
        if (PyContext_Type.tp_traverse(context, is_expected, variables)) {
            empty_snapshot = Py_NewRef(variables);
            SnapshotType = Py_TYPE(variables);
        }
    }
    Py_DECREF(context);
    return 0;
}
