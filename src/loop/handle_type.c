/* Handles as Python sees them. */
#include "cpython/patched.h"
#include "cpython/snapshot.h"
#include "cpython/subclass.h"
#include "loop/handle.h"
#include "support/calls.h"

static PyObject *
Handle_cancel(PyObject *self, PyObject *unused)
{
    return none_or_error(handle_cancel((Handle *)self));
}

static PyObject *
Handle_cancelled(Handle *self, PyObject *unused)
{
    handle_wait_for_callback(self);
    return PyBool_FromLong(self->cancelled);
}
LOCKED_METHOD(Handle_cancelled)

static PyObject *
Handle_run(PyObject *self, PyObject *unused)
{
    Handle *handle = (Handle *)self;
    if (patched(FAST_RUN_HANDLE)) {
        bool is_timer = Py_IS_TYPE(self, state.TimerHandle);
        return call_inherited(is_timer ? state.StockTimerHandle : state.StockHandle, STR(_run),
                              self, NULL, 0, NULL);
    }
    return none_or_error(handle_prepare(handle) < 0 ? -1
                                                    : handle_job.run(handle->loop, self, NULL));
}

static PyObject *
TimerHandle_when(PyObject *self, PyObject *unused)
{
    Handle *handle = (Handle *)self;
    return handle->when_is_int ? PyLong_FromDouble(handle->when) : PyFloat_FromDouble(handle->when);
}

static PyObject *
get_callback(PyObject *self, void *unused)
{
    PyObject *callback;
    WITH_OBJECT_LOCKED(self, callback = new_ref_or_none(((Handle *)self)->callback));
    return callback;
}

static PyObject *
get_args(PyObject *self, void *unused)
{
    return handle_arguments((Handle *)self);
}

/* Tracers wrap the callback of a handle that is already queued. `closure` is set for `_args`. */
static int
set_callback_or_args(PyObject *self, PyObject *value, void *closure)
{
    if (check_not_deleted(value) < 0) {
        return -1;
    }
    PyObject *callback = closure ? get_callback(self, NULL) : Py_NewRef(value);
    PyObject *args = closure ? Py_NewRef(value) : get_args(self, NULL);
    if (args != NULL) {
        Py_SETREF(args, args == Py_None ? PyTuple_New(0) : PySequence_Tuple(args));
    }
    int status = -1;
    if (args != NULL) {
        WITH_OBJECT_LOCKED(self, status = handle_replace_call((Handle *)self, callback, args));
    }
    Py_XDECREF(args);
    Py_DECREF(callback);
    return status;
}

static PyObject *
read_context(Handle *self)
{
    if (self->context == NULL) {
        return PyContext_New();
    }
    return snapshot_to_context(&self->context) < 0 ? NULL : Py_NewRef(self->context);
}

static PyObject *
get_context(PyObject *self, void *unused)
{
    PyObject *context;
    WITH_OBJECT_LOCKED(self, context = read_context((Handle *)self));
    return context;
}

static int
set_context(PyObject *self, PyObject *value, void *unused)
{
    if (check_not_deleted(value) < 0) {
        return -1;
    }
    WITH_OBJECT_LOCKED(self, Py_XSETREF(((Handle *)self)->context, Py_NewRef(value)));
    return 0;
}

static PyObject *
get_when(PyObject *self, void *unused)
{
    return TimerHandle_when(self, NULL);
}

static PyObject *
get_scheduled(PyObject *self, void *unused)
{
    return PyBool_FromLong(((Handle *)self)->heap_position != 0 || ((Handle *)self)->is_lent);
}

static int
set_scheduled(PyObject *self, PyObject *value, void *unused)
{
    ((Handle *)self)->is_lent &= value == Py_True;
    return 0;
}

static PyMethodDef handle_methods[] = {
    {"cancel", Handle_cancel, METH_NOARGS, "cancel($self, /)\n--\n\n"},
    {"cancelled", Handle_cancelled_locked, METH_NOARGS, "cancelled($self, /)\n--\n\n"},
    {"_run", Handle_run, METH_NOARGS, NULL},
    {0},
};

static PyMethodDef timer_methods[] = {
    {"when", TimerHandle_when, METH_NOARGS, "when($self, /)\n--\n\n"},
    {0},
};

/* asyncio's own code, inherited for repr() and comparisons, reads these. */
static PyMemberDef handle_members[] = {
    {"_loop", T_OBJECT, offsetof(Handle, loop), READONLY, NULL},
    {"_cancelled", T_BOOL, offsetof(Handle, cancelled), 0, NULL},
    {"_source_traceback", T_OBJECT, offsetof(Handle, source_traceback), READONLY, NULL},
    {"_repr", T_OBJECT, offsetof(Handle, cancelled_repr), READONLY, NULL},
    {0},
};

static PyGetSetDef timer_getsets[] = {
    {.name = "_when", .get = get_when},
    {.name = "_scheduled", .get = get_scheduled, .set = set_scheduled},
    {.name = "_callback", .get = get_callback, .set = set_callback_or_args},
    {.name = "_args", .get = get_args, .set = set_callback_or_args, .closure = "args"},
    {.name = "_context", .get = get_context, .set = set_context},
    {0},
};
enum { TIMER_ONLY_GETSETS = 2 };

static PyTypeObject *
create_type(const char *name, PyObject *base, PyGetSetDef *getsets)
{
    PyType_Slot slots[] = {
        {Py_tp_dealloc, handle_dealloc},
        {Py_tp_traverse, handle_traverse},
        {Py_tp_clear, handle_clear},
        {Py_tp_methods, handle_methods},
        {Py_tp_members, handle_members},
        {Py_tp_getset, getsets},
        {0},
    };
    PyType_Spec spec = {
        .name = name,
        .basicsize = sizeof(Handle),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
        .slots = slots,
    };
    PyTypeObject *type = subclass_create(&spec, base, HANDLE_BASE_SLOTS);
    if (type != NULL) {
        stop_counting_references(type);
    }
    return type;
}

int
handle_init_types(void)
{
    PyGetSetDef *handle_getsets = timer_getsets + TIMER_ONLY_GETSETS;
    state.Handle = create_type("aioev._core.Handle", state.StockHandle, handle_getsets);
    if (state.Handle == NULL) {
        return -1;
    }
#if PYTHON_3_14
    state.ThreadSafeHandle =
        create_type("aioev._core._ThreadSafeHandle", state.StockThreadSafeHandle, handle_getsets);
    if (state.ThreadSafeHandle == NULL) {
        return -1;
    }
#else
    state.ThreadSafeHandle = state.Handle;
#endif
    state.TimerHandle =
        create_type("aioev._core.TimerHandle", state.StockTimerHandle, timer_getsets);
    return state.TimerHandle == NULL ? -1 : subclass_add_methods(state.TimerHandle, timer_methods);
}
