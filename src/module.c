/* The extension module aioev._core. */
#include "accelerate/shortcut.h"
#include "cpython/patched.h"
#include "cpython/registry.h"
#include "cpython/returning.h"
#include "cpython/snapshot.h"
#include "cpython/subclass.h"
#include "io/datagram.h"
#include "io/listener.h"
#include "io/lookup.h"
#include "io/pipe.h"
#include "io/sendfile.h"
#include "io/sockets.h"
#include "io/stream.h"
#include "io/tls/tls.h"
#include "loop/deferred.h"
#include "loop/pacer.h"
#include "loop/schedule.h"
#include "loop/turn.h"
#include "loop/views.h"
#include "loop/watch.h"
#include "profiler/recorder.h"
#include "support/calls.h"
#include "task/await.h"
#include "task/future.h"
#include "task/task.h"

static PyMethodDef *const loop_method_tables[] = {
    loop_methods,          schedule_methods,      turn_methods,         watch_methods,
    future_loop_methods,   task_loop_methods,     stream_loop_methods,  tls_loop_methods,
    datagram_loop_methods, listener_loop_methods, sockets_loop_methods, sendfile_loop_methods,
    pipe_loop_methods,     deferred_methods,      view_methods,
};

static int
add_loop_methods(PyTypeObject *type)
{
    for (size_t i = 0; i < sizeof loop_method_tables / sizeof *loop_method_tables; i++) {
        if (subclass_add_methods(type, loop_method_tables[i]) < 0) {
            return -1;
        }
    }
    return 0;
}

/* The interpreter calls a C method faster on exactly the class that defines it. */
static PyObject *
adopt_methods(PyObject *module, PyObject *class)
{
    if (!PyType_Check(class) || !PyType_IsSubtype((PyTypeObject *)class, state.LoopCore)) {
        return PyErr_Format(PyExc_TypeError, "%R is not a subclass of LoopCore", class);
    }
    return add_loop_methods((PyTypeObject *)class) < 0 ? NULL : Py_NewRef(class);
}

static int
init_tasks(void)
{
    state.Future = (PyTypeObject *)state.StockFuture;
    state.Task = (PyTypeObject *)state.StockTask;
    if (layout_verify() < 0) {
        return -1;
    }
    bool failed = layout.verified && (registry_init() < 0 || await_init_type() < 0 ||
                                      future_init_type() < 0 || task_init_type() < 0);
    return failed ? -1 : 0;
}

static int
init_transports(void)
{
    bool failed = stream_init_type() < 0 || tls_init_type() < 0 || datagram_init_type() < 0 ||
                  pipe_init_types() < 0 || lookup_init_type() < 0;
    return failed ? -1 : 0;
}

static int
init_once(void)
{
    static int64_t owner = -1;
    static bool finished;
    int64_t interpreter = PyInterpreterState_GetID(PyInterpreterState_Get());
    if (owner != -1 && owner != interpreter) {
        PyErr_SetString(PyExc_ImportError, "only one interpreter in a process can import aioev");
        return -1;
    }
    owner = interpreter;
    finished = finished || !(state_init() < 0 || patched_init() < 0 || snapshot_init() < 0 ||
                             returning_init() < 0 || loop_init_type() < 0 ||
                             add_loop_methods(state.LoopCore) < 0 || handle_init_types() < 0 ||
                             init_tasks() < 0 || init_transports() < 0);
    return finished ? 0 : -1;
}

static int
exec_module(PyObject *module)
{
    if (init_once() < 0 || recorder_init(module) < 0 || pacer_init(module) < 0 ||
        PyModule_AddFunctions(module, patched_functions) < 0 ||
        PyModule_AddFunctions(module, shortcut_functions) < 0) {
        return -1;
    }
    PyTypeObject *types[] = {state.LoopCore, state.Handle, state.TimerHandle,
                             state.Future,   state.Task,   StreamType,
                             TlsType,        DatagramType, LookupsType};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        if (PyModule_AddType(module, types[i]) < 0) {
            return -1;
        }
    }
    return PyModule_AddObjectRef(module, "layout_verified", layout.verified ? Py_True : Py_False);
}

static PyMethodDef module_methods[] = {
    {"adopt_methods", adopt_methods, METH_O, "adopt_methods($module, cls, /)\n--\n\n"},
    {0},
};

static PyModuleDef_Slot module_slots[] = {
    {Py_mod_exec, exec_module},
#if PYTHON_3_12
    {Py_mod_multiple_interpreters, Py_MOD_MULTIPLE_INTERPRETERS_NOT_SUPPORTED},
#endif
#if PYTHON_3_13
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};

static PyModuleDef module_definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "aioev._core",
    .m_methods = module_methods,
    .m_slots = module_slots,
};

PyMODINIT_FUNC
PyInit__core(void) // NOLINT(misc-use-internal-linkage): Python looks it up
{
    return PyModuleDef_Init(&module_definition);
}
