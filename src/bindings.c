#include "bindings.h"

Binding bindings[] = {
    [BINDING_FUTURE] = {&state.futures_namespace, &STR(Future)},
    [BINDING_TASK] = {&state.tasks_namespace, &STR(Task)},
    [BINDING_CLOCK] = {&state.time_namespace, &STR(monotonic)},
};

#if PYTHON_3_12
static int
note_change(PyDict_WatchEvent event, PyObject *namespace, PyObject *key, PyObject *value)
{
    for (Binding *each = bindings; each < bindings + BINDING_COUNT; each++) {
        if (*each->namespace == namespace && (key == NULL || !PyUnicode_CheckExact(key) ||
                                              PyUnicode_Compare(key, *each->name) == 0)) {
            each->unchanged = NULL;
        }
    }
    return 0;
}
#endif

void
bindings_init(void)
{
#if PYTHON_3_12
    int watcher = PyDict_AddWatcher(note_change);
    for (Binding *each = bindings; watcher >= 0 && each < bindings + BINDING_COUNT; each++) {
        if (PyDict_Watch(watcher, *each->namespace) == 0) {
            each->unchanged = Py_XNewRef(PyDict_GetItemWithError(*each->namespace, *each->name));
        }
    }
    PyErr_Clear(); /* Watchers are few. Without one, each use is a lookup. */
#endif
}
