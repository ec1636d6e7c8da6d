#include "cpython/snapshot.h"

#include "support/calls.h"

PyTypeObject *SnapshotType;
PyObject *empty_snapshot;

static int
is_expected(PyObject *referent, void *expected)
{
    return referent == expected && strcmp(Py_TYPE(referent)->tp_name, "hamt") == 0;
}

static int
is_as_mirrored(PyObject *context)
{
    const ContextFields *fields = (ContextFields *)context;
    if (PyContext_Type.tp_basicsize != sizeof(ContextFields) || fields->entered ||
        !PyContext_Type.tp_traverse(context, is_expected, fields->variables)) {
        return 0;
    }
    if (PyContext_Enter(context) < 0) {
        return -1;
    }
    bool shows_entry = fields->entered && PyThreadState_Get()->context == context;
    return PyContext_Exit(context) < 0 ? -1 : shows_entry;
}

int
snapshot_init(void)
{
    PyObject *context = PyContext_New();
    int matches = context == NULL ? -1 : is_as_mirrored(context);
    if (matches > 0) {
        empty_snapshot = Py_NewRef(((ContextFields *)context)->variables);
        SnapshotType = Py_TYPE(empty_snapshot);
    }
    Py_XDECREF(context);
    return matches == 0 ? note_surprise("Context") : status_of(matches);
}
