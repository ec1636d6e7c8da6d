#include "loop/loop.h"

#include "loop/fields.h"
#include "support/calls.h"

int
loop_setattro(PyObject *self, PyObject *name, PyObject *value)
{
    if (PyObject_GenericSetAttr(self, name, value) < 0) {
        return -1;
    }
    return overrides_note_attribute(&((Loop *)self)->overrides, self, name);
}

COLD int
loop_raise_closed(void)
{
    PyErr_SetString(PyExc_RuntimeError, "Event loop is closed");
    return -1;
}

static PyObject *
Loop_time(PyObject *self, PyObject *unused)
{
    if (!patched(FAST_TIME | FAST_CLOCK)) {
        return PyFloat_FromDouble(platform_monotonic());
    }
    return call_inherited(state.SelectorEventLoop, STR(time), self, NULL, 0, NULL);
}

int
loop_time(Loop *loop, double *now)
{
    if (!loop_gives_way(loop, FAST_TIME | FAST_CLOCK)) {
        *now = platform_monotonic();
        return 0;
    }
    PyObject *result = call_method(STR(time), (PyObject *)loop);
    if (result == NULL) {
        return -1;
    }
    *now = PyFloat_AsDouble(result);
    Py_DECREF(result);
    return PyErr_Occurred() ? -1 : 0;
}

static PyObject *
Loop_get_debug(PyObject *self, PyObject *unused)
{
    if (patched(FAST_GET_DEBUG)) {
        return call_inherited(state.SelectorEventLoop, STR(get_debug), self, NULL, 0, NULL);
    }
    return PyBool_FromLong(((Loop *)self)->debug);
}

/* Dropping work runs finalizers, which may add more. So it is detached first. */
static void
drop_work(Loop *self)
{
    lock_acquire(&self->lock);
    ReadyQueue queues[] = {self->ready, self->deferred};
    Timers timers = self->timers;
    self->ready = self->deferred = (ReadyQueue){0};
    self->timers = (Timers){0};
    for (size_t i = 0; i < timers.length; i++) {
        if (timers.heap[i].handle != NULL) {
            timers.heap[i].handle->heap_position = 0;
        }
    }
    lock_release(&self->lock);
    for (size_t i = 0; i < sizeof queues / sizeof *queues; i++) {
        ready_free(&queues[i]);
    }
    for (size_t i = 0; i < timers.length; i++) {
        Py_XDECREF(timers.heap[i].handle);
    }
    PyMem_Free(timers.heap);
    while (self->spare_scratch_count > 0) {
        PyMem_RawFree(self->spare_scratch[--self->spare_scratch_count]);
    }
}

static PyObject *
Loop_open_core(Loop *self, PyObject *unused)
{
    return none_or_error(self->poller == NULL ? poller_open(self) : 0);
}
LOCKED_METHOD(Loop_open_core)

static PyObject *
Loop_close_core(PyObject *self, PyObject *unused)
{
    drop_work((Loop *)self);
    return none_or_error(poller_close((Loop *)self));
}

static PyObject *
Loop_counters(PyObject *self, PyObject *unused)
{
    Loop *loop = (Loop *)self;
    Stats *stats = &loop->stats;
    lock_acquire(&loop->lock);
    double idle = stopwatch_read(&stats->idle), running = stopwatch_read(&stats->running);
    size_t ready = loop->ready.length, timers = loop->timers.length - loop->timers.gaps,
           watched = loop->watch_count;
    lock_release(&loop->lock);
    uint64_t steps = shared_load(stats->task_steps), entries = shared_load(stats->entries_run);
    return Py_BuildValue("KKKddnnnKK", shared_load(stats->turns), entries - Py_MIN(entries, steps),
                         steps, Py_MAX(0, running - idle), idle, ready, timers, watched,
                         shared_load(stats->bytes_read), shared_load(stats->bytes_written));
}

PyMethodDef loop_methods[] = {
    {"time", Loop_time, METH_NOARGS, "time($self, /)\n--\n\nThe loop's clock, in seconds."},
    {"get_debug", Loop_get_debug, METH_NOARGS, "get_debug($self, /)\n--\n\n"},
    {"_open_core", Loop_open_core_locked, METH_NOARGS, NULL},
    {"_close_core", Loop_close_core, METH_NOARGS, NULL},
    {"_counters", Loop_counters, METH_NOARGS, NULL},
    {0},
};

static int
Loop_traverse(Loop *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->thread_id);
    Py_VISIT(self->current_handle);
    Py_VISIT(self->task_factory);
    Py_VISIT((PyObject *)self->observer);
    for (size_t i = 0; i < self->timers.length; i++) {
        Py_VISIT(self->timers.heap[i].handle);
    }
    const ReadyQueue *queues[] = {&self->ready, &self->deferred};
    for (size_t i = 0; i < sizeof queues / sizeof *queues; i++) {
        int status = ready_traverse(queues[i], visit, arg);
        if (status != 0) {
            return status;
        }
    }
    return poller_traverse(self->poller, visit, arg);
}

static int
Loop_clear(Loop *self)
{
    self->open = false;
    drop_work(self);
    Py_CLEAR(self->thread_id);
    Py_CLEAR(self->current_handle);
    Py_CLEAR(self->task_factory);
    Py_CLEAR(self->observer);
    return poller_close(self); /* Cannot fail: a thread that polls holds a reference. */
}

static void
Loop_dealloc(Loop *self)
{
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    Loop_clear(self);
    type->tp_free(self);
    Py_DECREF(type);
}

int
loop_init_type(void)
{
    /* No tp_init or tp_finalize: they would hide asyncio's __init__ and __del__. */
    PyType_Slot slots[] = {
        {Py_tp_dealloc, Loop_dealloc},   {Py_tp_traverse, Loop_traverse}, {Py_tp_clear, Loop_clear},
        {Py_tp_setattro, loop_setattro}, {Py_tp_getset, loop_fields},     {0},
    };
    PyType_Spec spec = {
        .name = "aioev._core.LoopCore",
        .basicsize = sizeof(Loop),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_BASETYPE |
                 Py_TPFLAGS_IMMUTABLETYPE,
        .slots = slots,
    };
    state.LoopCore = (PyTypeObject *)PyType_FromSpec(&spec);
    return state.LoopCore == NULL ? -1 : 0;
}
