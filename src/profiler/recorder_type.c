/* The recorder as Python sees it: attaching, sampling and reading it. */
#include "profiler/frozen.h"
#include "profiler/recorder.h"
#include "profiler/samples.h"
#include "profiler/watcher.h"
#include "support/calls.h"

#include <math.h>

/* A server that listens within this many seconds was starting up until then. */
#define LONGEST_STARTUP 30.0

static PyTypeObject *recorder_type;

/* In the loop's thread */

static void
release_loop(Recorder *self)
{
    watcher_remove(self);
    Loop *loop = self->loop;
    self->loop = NULL;
    self->tally_count = 0;
    for (int i = 0; i < MAX_TALLIES; i++) {
        Py_CLEAR(self->tallies[i]);
    }
    if (loop != NULL && loop->observer == &self->base) {
        Py_CLEAR(loop->observer);
    }
    Py_XDECREF(loop);
}

static PyObject *
Recorder_detach(Recorder *self, PyObject *unused)
{
    if (self->loop != NULL) {
        if (self->meter.thread != PyThreadState_Get()) {
            return PyErr_Format(PyExc_RuntimeError, "the recorder serves another thread");
        }
        recorder_end(self);
        release_loop(self);
    }
    Py_RETURN_NONE;
}

static PyObject *
Recorder_attach(Recorder *self, PyObject *args)
{
    Loop *loop;
    PyObject *task, *tallies[MAX_TALLIES] = {0};
    double stall_seconds;
    if (!PyArg_ParseTuple(args, "O!OdO!|O!", state.LoopCore, &loop, &task, &stall_seconds,
                          TallyType, &tallies[0], TallyType, &tallies[1]) ||
        discard_result(Recorder_detach(self, NULL)) < 0 || loop_check_open(loop) < 0) {
        return NULL;
    }
    if (self->loop != NULL || self->is_inherited) {
        return PyErr_Format(PyExc_RuntimeError, "the recorder is in use");
    }
    self->loop = (Loop *)Py_NewRef(loop);
    for (int i = 0; i < MAX_TALLIES; i++) {
        self->tallies[i] = (Tally *)Py_XNewRef(tallies[i]);
    }
    self->tally_count = tallies[1] == NULL ? 1 : 2;
    self->stall_seconds = stall_seconds;
    self->watch.waker = poller_waker(loop);
    recorder_begin(self, null_if_none(task));
    watcher_add(self);
    Py_XSETREF(loop->observer, (Observer *)Py_NewRef(self));
    Py_RETURN_NONE;
}

static PyObject *
Recorder_note_listening(Recorder *self, PyObject *unused)
{
    Tally *tally = self->tallies[0];
    if (tally != NULL && !tally->has_listened) {
        tally->has_listened = true;
        self->turn_is_startup |= tally->steady.seconds < LONGEST_STARTUP;
    }
    Py_RETURN_NONE;
}

/* In any thread */

/* Define `name##_alone`, for a method table: the method with the world stopped. */
#define ALONE(name)                                                                                \
    static PyObject *name##_alone(PyObject *self, PyObject *arg)                                   \
    {                                                                                              \
        int stopped = world_stop();                                                                \
        PyObject *result = name((Recorder *)self, arg);                                            \
        world_start(stopped);                                                                      \
        return result;                                                                             \
    }

static PyObject *
Recorder_sample(Recorder *self, PyObject *unused)
{
    double held_since = platform_monotonic();
    if (self->loop != NULL) {
        samples_take(self);
        const Pause *pause = &self->loop->pause;
        held_since = !recorder_is_paused(self)     ? self->meter.since
                     : pause->woke >= pause->began ? pause->woke
                                                   : held_since;
    }
    return PyFloat_FromDouble(platform_monotonic() - held_since);
}

static PyObject *
Recorder_take_stalls(Recorder *self, PyObject *unused)
{
    Py_ssize_t count = PyList_GET_SIZE(self->stalls);
    PyObject *stalls = PyList_GetSlice(self->stalls, 0, count);
    if (stalls != NULL && PyList_SetSlice(self->stalls, 0, count, NULL) < 0) {
        Py_CLEAR(stalls);
    }
    return stalls;
}

static PyObject *
Recorder_current_stall(Recorder *self, PyObject *unused)
{
    int stopped = world_stop();
    Step step = self->loop == NULL ? (Step){0} : recorder_peek(self);
    world_start(stopped);
    PyObject *stall = PyErr_Occurred()           ? NULL
                      : step.spent.length < SLOW ? Py_NewRef(Py_None)
                                                 : recorder_describe_stall(self, &step);
    step_release(&step);
    return stall;
}

static PyObject *
Recorder_catch_up(Recorder *self, PyObject *unused)
{
    recorder_catch_up(self);
    bool in_turn = self->loop != NULL && self->turn_start > 0;
    bool is_waking = self->loop != NULL && recorder_is_paused(self) &&
                     self->loop->pause.woke >= self->loop->pause.began;
    return PyFloat_FromDouble(in_turn || is_waking ? platform_monotonic() - self->accounted_at : 0);
}

static PyObject *
describe_totals(const Totals *totals)
{
    return Py_BuildValue("Kddd", (unsigned long long)totals->steps, totals->held, totals->longest,
                         totals->waited);
}

static PyObject *
Recorder_sites(Recorder *self, PyObject *unused)
{
    PyObject *list = PyList_New(self->sites->count);
    for (uint32_t i = 0; list != NULL && i < self->sites->count; i++) {
        const Site *site = &self->sites->all[i];
        PyObject *item = Py_BuildValue("NOO&O&", sites_describe(self->sites, i),
                                       site->is_await ? Py_True : Py_False, describe_totals,
                                       &site->steady, describe_totals, &site->startup);
        if (item == NULL) {
            Py_CLEAR(list);
        } else {
            PyList_SET_ITEM(list, i, item);
        }
    }
    return list;
}

static PyObject *
Recorder_holders(Recorder *self, PyObject *unused)
{
    return PyDict_Copy(self->holders);
}

static PyObject *
Recorder_locate(Recorder *self, PyObject *tasks)
{
    if (!PyTuple_Check(tasks)) {
        return PyErr_Format(PyExc_TypeError, "expected a tuple of tasks");
    }
    double now = platform_monotonic();
    PyObject *list = PyList_New(PyTuple_GET_SIZE(tasks));
    for (Py_ssize_t i = 0; list != NULL && i < PyTuple_GET_SIZE(tasks); i++) {
        PyObject *task = PyTuple_GET_ITEM(tasks, i);
        bool is_running = task == self->running[self->depth].task;
        uint32_t site = is_running ? SITE_UNKNOWN : sites_name_task(self->sites, task).await_site;
        double since = suspensions_get(&self->suspensions, task);
        PyObject *item = Py_BuildValue("Id", site, now - (since > 0 ? since : self->attached_at));
        if (item == NULL) {
            Py_CLEAR(list);
        } else {
            PyList_SET_ITEM(list, i, item);
        }
    }
    return list;
}

static PyObject *
Recorder_events(Recorder *self, PyObject *unused)
{
    size_t kept = Py_MIN(self->event_count, self->event_capacity);
    return Py_BuildValue("y#K", kept > 0 ? (char *)self->events : "",
                         (Py_ssize_t)(kept * sizeof(Event)),
                         (unsigned long long)(self->event_count - kept));
}

ALONE(Recorder_sample)
ALONE(Recorder_take_stalls)
ALONE(Recorder_catch_up)
ALONE(Recorder_sites)
ALONE(Recorder_holders)
ALONE(Recorder_locate)
ALONE(Recorder_events)

/* The type */

static bool
is_tuple_of_text(PyObject *folders)
{
    bool valid = PyTuple_CheckExact(folders);
    for (Py_ssize_t i = 0; valid && i < PyTuple_GET_SIZE(folders); i++) {
        valid = PyUnicode_CheckExact(PyTuple_GET_ITEM(folders, i));
    }
    return valid;
}

static PyObject *
Recorder_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"asyncio_folders",  "library_folders", "threads",
                            "names_every_step", "events",          NULL};
    PyObject *asyncio_folders, *library_folders, *threads;
    int names_every_step;
    Py_ssize_t events;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OOO!pn", names, &asyncio_folders,
                                     &library_folders, &PyDict_Type, &threads, &names_every_step,
                                     &events)) {
        return NULL;
    }
    if (!is_tuple_of_text(asyncio_folders) || !is_tuple_of_text(library_folders) || events < 0) {
        return PyErr_Format(PyExc_TypeError, "expected two tuples of str, and a count");
    }
    Recorder *self = (Recorder *)type->tp_alloc(type, 0);
    if (self == NULL) {
        return NULL;
    }
    self->base.ops = &recorder_ops;
    self->base.times_queue = self->names_every_step = names_every_step;
    self->stall_seconds = INFINITY;
    self->threads = Py_NewRef(threads);
    self->event_capacity = events;
    self->stalls = PyList_New(0);
    self->holders = PyDict_New();
    self->sites = PyErr_Occurred() ? NULL : sites_new(asyncio_folders, library_folders);
    self->events = events > 0 ? PyMem_Calloc(events, sizeof(Event)) : NULL;
    if (self->sites == NULL || (events > 0 && self->events == NULL)) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    return (PyObject *)self;
}

/* There is no tp_clear: a cycle would pass through a class or a dict, which have theirs. While it
 * has a loop or a step, the watcher or that step keeps it alive. */
static int
Recorder_traverse(Recorder *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->threads);
    Py_VISIT(self->stalls);
    return self->sites == NULL ? 0 : sites_traverse(self->sites, visit, arg);
}

static void
Recorder_dealloc(Recorder *self)
{
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    assert(self->loop == NULL);
    for (int i = 0; i < MAX_NESTING; i++) {
        step_release(&self->running[i]);
    }
    step_release(&self->waking);
    Py_XDECREF(self->threads);
    Py_XDECREF(self->stalls);
    Py_XDECREF(self->holders);
    suspensions_free(&self->suspensions);
    sites_free(self->sites);
    PyMem_Free(self->events);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyMethodDef methods[] = {
    {"attach", AS_METHOD(Recorder_attach), METH_VARARGS,
     "attach($self, loop, task, stall_seconds, /, *tallies)\n--\n\n"
     "Record this loop, which runs in the calling thread. `task` is running already, or is None."},
    {"detach", AS_METHOD(Recorder_detach), METH_NOARGS, "detach($self, /)\n--\n\n"},
    {"note_listening", AS_METHOD(Recorder_note_listening), METH_NOARGS,
     "note_listening($self, /)\n--\n\nA server has opened, which may be the end of start-up."},
    {"sample", Recorder_sample_alone, METH_NOARGS,
     "sample($self, /)\n--\n\nSample the stacks. Return how long the loop has been held."},
    {"take_stalls", Recorder_take_stalls_alone, METH_NOARGS,
     "take_stalls($self, /)\n--\n\nThose that have ended since the last call."},
    {"current_stall", AS_METHOD(Recorder_current_stall), METH_NOARGS,
     "current_stall($self, /)\n--\n\nThe one that is under way, or None."},
    {"catch_up", Recorder_catch_up_alone, METH_NOARGS,
     "catch_up($self, /)\n--\n\n"
     "Bring the tallies up to date. Return the length of the unfinished turn, which they lack."},
    {"sites", Recorder_sites_alone, METH_NOARGS,
     "sites($self, /)\n--\n\n"
     "By number: (description, is an await, steady totals, start-up's totals)."},
    {"holders", Recorder_holders_alone, METH_NOARGS,
     "holders($self, /)\n--\n\nThe lines that have kept the GIL from the loop."},
    {"locate", Recorder_locate_alone, METH_O,
     "locate($self, tasks, /)\n--\n\nFor each task, (the site of its await or 0, seconds there)."},
    {"events", Recorder_events_alone, METH_NOARGS,
     "events($self, /)\n--\n\n(The latest steps, packed as EVENT_FORMAT; how many were dropped)."},
    {0},
};

static PyObject *
find_gil(PyObject *module, PyObject *unused)
{
    return threads_init() < 0 ? NULL : PyBool_FromLong(!gil_is_hidden());
}

static int
call_and_release(void *function)
{
    int status = discard_result(PyObject_CallNoArgs(function));
    Py_DECREF(function);
    return status;
}

static PyObject *
call_at_next_bytecode(PyObject *module, PyObject *function)
{
    bool is_queued = Py_AddPendingCall(call_and_release, Py_NewRef(function)) == 0;
    return none_or_error(is_queued ? 0 : call_and_release(function));
}

static PyMethodDef functions[] = {
    {"call_at_next_bytecode", call_at_next_bytecode, METH_O,
     "call_at_next_bytecode($module, function, /)\n--\n\nIn the main thread."},
    {"find_gil", find_gil, METH_NOARGS,
     "find_gil($module, /)\n--\n\nCall it before recording. False if there is one that cannot be "
     "seen."},
    {"note_collection", meter_note_collection, METH_VARARGS,
     "note_collection($module, phase, details, /)\n--\n\nFor gc.callbacks."},
    {0},
};

int
recorder_init(PyObject *module)
{
    PyType_Slot slots[] = {
        {Py_tp_new, Recorder_new},
        {Py_tp_traverse, Recorder_traverse},
        {Py_tp_dealloc, Recorder_dealloc},
        {Py_tp_methods, methods},
        {0},
    };
    PyType_Spec spec = {
        .name = "aioev._core.Recorder",
        .basicsize = sizeof(Recorder),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE,
        .slots = slots,
    };
    if (recorder_type == NULL && tally_init_type() == 0) {
        recorder_type = (PyTypeObject *)PyType_FromSpec(&spec);
    }
    bool failed = recorder_type == NULL || PyModule_AddType(module, recorder_type) < 0 ||
                  PyModule_AddType(module, TallyType) < 0 ||
                  PyModule_AddFunctions(module, functions) < 0 ||
                  PyModule_AddFunctions(module, watcher_functions) < 0 ||
                  PyModule_AddFunctions(module, frozen_functions) < 0 ||
                  PyModule_AddStringMacro(module, EVENT_FORMAT) < 0;
    return failed ? -1 : 0;
}
