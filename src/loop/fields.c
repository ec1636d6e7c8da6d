#include "loop/fields.h"

#include "loop/pacer.h"
#include "support/calls.h"

static PyObject *
get_flag(PyObject *self, void *offset)
{
    return PyBool_FromLong(shared_load(*(bool *)((char *)self + (size_t)offset)));
}

static int
set_flag(PyObject *self, PyObject *value, void *offset)
{
    int truth = check_not_deleted(value) < 0 ? -1 : PyObject_IsTrue(value);
    if (truth < 0) {
        return -1;
    }
    shared_store(*(bool *)((char *)self + (size_t)offset), truth);
    return 0;
}

static PyObject *
get_closed(PyObject *self, void *unused)
{
    return PyBool_FromLong(!((Loop *)self)->open);
}

static int
set_closed(PyObject *self, PyObject *value, void *unused)
{
    int closed = check_not_deleted(value) < 0 ? -1 : PyObject_IsTrue(value);
    if (closed < 0) {
        return -1;
    }
    shared_store(((Loop *)self)->open, !closed);
    return 0;
}

static PyObject *
get_optional(PyObject *self, void *offset)
{
    Loop *loop = (Loop *)self;
    lock_acquire(&loop->lock);
    PyObject *value = new_ref_or_none(*(PyObject **)((char *)self + (size_t)offset));
    lock_release(&loop->lock);
    return value;
}

static int
set_optional(PyObject *self, PyObject *value, void *offset)
{
    Loop *loop = (Loop *)self;
    PyObject **field = (PyObject **)((char *)self + (size_t)offset);
    lock_acquire(&loop->lock);
    PyObject *old = *field;
    *field = Py_XNewRef(null_if_none(value));
    lock_release(&loop->lock);
    Py_XDECREF(old);
    return 0;
}

static int
begin_run(Loop *loop)
{
    if (pacer_enter() < 0) {
        return -1;
    }
    loop_start_stopwatch(loop, &loop->stats.running);
    return discard_result(call_method(STR(_note_run_start), (PyObject *)loop));
}

/* Keeps a raised exception. */
static int
end_run(Loop *loop)
{
    if (loop->stats.running.since == 0) {
        return PyErr_Occurred() ? -1 : 0;
    }
    PyObject *exception = PyErr_GetRaisedException();
    discard_result(call_method(STR(_note_run_end), (PyObject *)loop));
    loop_stop_stopwatch(loop, &loop->stats.running);
    error_restore(exception);
    exception = PyErr_GetRaisedException();
    pacer_leave();
    return error_restore(exception);
}

/* Whoever runs the loop sets this first and last: asyncio, nest_asyncio, or a GUI's own loop. */
static int
set_thread_id(PyObject *self, PyObject *value, void *offset)
{
    Loop *loop = (Loop *)self;
    if (null_if_none(value) == NULL) {
        set_optional(self, value, offset);
        return end_run(loop);
    }
    if (loop_gives_way(loop, FAST_RUN_ONCE) &&
        discard_result(call_method(STR(_note_replaced_turn), self)) < 0) {
        return -1;
    }
    if (loop->stats.running.since == 0 && begin_run(loop) < 0) {
        return end_run(loop);
    }
    return set_optional(self, value, offset);
}

#define FIELD(name) ((void *)offsetof(Loop, name)) // NOLINT(performance-no-int-to-ptr)

PyGetSetDef loop_fields[] = {
    {"_closed", get_closed, set_closed, NULL, NULL},
    {"_debug", get_flag, set_flag, NULL, FIELD(debug)},
    {"_batches_writes", get_flag, set_flag, NULL, FIELD(batches_writes)},
    {"_has_greenlets", get_flag, set_flag, NULL, FIELD(has_greenlets)},
    {"_has_lent_timers", get_flag, set_flag, NULL, FIELD(has_lent_timers)},
    {"_stopping", get_flag, set_flag, NULL, FIELD(stopping)},
    {"_thread_id", get_optional, set_thread_id, NULL, FIELD(thread_id)},
    {"_current_handle", get_optional, set_optional, NULL, FIELD(current_handle)},
    {"_task_factory", get_optional, set_optional, NULL, FIELD(task_factory)},
    {0},
};
