/* The recorder as the command line sees it: attaching, sampling and reading it. */
#include "profiler/records.h"
#include "support/calls.h"

static PyTypeObject *recorder_type;

/* For the sampler */

static atomic_bool wait_interrupted;

static bool
any_is_stalled(PyObject *recorders, double since)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(recorders); i++) {
        double start = ((Recorder *)PyTuple_GET_ITEM(recorders, i))->busy_since;
        if (start != 0 && start <= since) {
            return true;
        }
    }
    return false;
}

/* Taking the GIL for every look would cost a busy loop more than all the recording does. */
static PyObject *
wait_for_stall(PyObject *module, PyObject *args)
{
    PyObject *recorders;
    double interval, now;
    if (!PyArg_ParseTuple(args, "O!d", &PyTuple_Type, &recorders, &interval)) {
        return NULL;
    }
    bool valid = interval > 0 && interval < 1;
    for (Py_ssize_t i = 0; valid && i < PyTuple_GET_SIZE(recorders); i++) {
        valid = Py_IS_TYPE(PyTuple_GET_ITEM(recorders, i), recorder_type);
    }
    if (!valid) {
        return PyErr_Format(PyExc_TypeError, "expected recorders and a fraction of a second");
    }
    PyThreadState *thread = PyEval_SaveThread();
    do {
        nanosleep(&(struct timespec){.tv_nsec = (long)(interval * 1e9)}, NULL);
        now = platform_monotonic();
    } while (!atomic_exchange(&wait_interrupted, false) &&
             !any_is_stalled(recorders, now - (interval / 2)));
    PyEval_RestoreThread(thread);
    return PyFloat_FromDouble(platform_monotonic() - now + interval);
}

static PyObject *
interrupt_stall_wait(PyObject *module, PyObject *unused)
{
    wait_interrupted = true;
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"wait_for_stall", wait_for_stall, METH_VARARGS,
     "wait_for_stall($module, recorders, interval, /)\n--\n\n"
     "Look at each interval until a step is long. Return the seconds since the look before."},
    {"interrupt_stall_wait", interrupt_stall_wait, METH_NOARGS,
     "interrupt_stall_wait($module, /)\n--\n\nEnd wait_for_stall() at its next look."},
    {0},
};

static PyObject *
Recorder_stall_samples(Recorder *self, PyObject *unused)
{
    PyObject *samples = PyDict_New(); /* First, as a collection could let the step end. */
    if (samples == NULL) {
        return NULL;
    }
    Step *step = self->depth > 0 ? &self->running[self->depth - 1] : NULL;
    if (step == NULL || platform_monotonic() - step->start - step->nested < SHORTEST_STALL) {
        Py_SETREF(samples, Py_NewRef(Py_None));
    } else if (step->samples == NULL) {
        step->samples = Py_NewRef(samples);
    } else {
        Py_SETREF(samples, Py_NewRef(step->samples));
    }
    return samples;
}

static PyObject *
Recorder_suggest(Recorder *self, PyObject *args)
{
    PyObject *samples, *code;
    if (!PyArg_ParseTuple(args, "OO!", &samples, &PyCode_Type, &code)) {
        return NULL;
    }
    Step *step = self->depth > 0 ? &self->running[self->depth - 1] : NULL;
    if (step != NULL && step->samples == samples) {
        uint32_t site = sites_name_code(self->sites, (PyCodeObject *)code);
        step->sampled_site = sites_better(self->sites, step->sampled_site, site);
    }
    Py_RETURN_NONE;
}

/* Results */

static PyObject *
describe_site(Recorder *self, size_t index)
{
    const Site *site = &self->sites->all[index];
    PyObject *label = site->name != NULL ? site->name : site->owner;
    return Py_BuildValue("NOKddd", new_ref_or_none(label),
                         site->origin == ORIGIN_ASYNCIO ? Py_True : Py_False,
                         (unsigned long long)site->steps, site->held, site->longest, site->waited);
}

static PyObject *
describe_stall(Recorder *self, size_t index)
{
    const Step *step = &self->stalls[index];
    PyCodeObject *code = (PyCodeObject *)self->sites->all[step->work.await_site].owner;
    int line = code == NULL ? 0 : PyCode_Addr2Line(code, step->work.await_offset);
    return Py_BuildValue("IddIiN", step->work.site, step->start, step->held, step->work.await_site,
                         line, new_ref_or_none(step->samples));
}

static PyObject *
describe_bucket(Recorder *self, size_t index)
{
    return Py_BuildValue("Kd", (unsigned long long)self->turns[index].count,
                         self->turns[index].total);
}

static PyObject *
list_of(Recorder *self, size_t count, PyObject *(*describe)(Recorder *, size_t))
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list != NULL && i < count; i++) {
        PyObject *item = describe(self, i);
        if (item == NULL || PyList_Append(list, item) < 0) {
            Py_CLEAR(list);
        }
        Py_XDECREF(item);
    }
    return list;
}

static PyObject *
Recorder_finish(Recorder *self, PyObject *unused)
{
    self->finished = true;
    recorder_leave(self, 0, SITE_UNKNOWN, platform_monotonic());
    recorder_open_turn(self, 0, 0);
    size_t kept = Py_MIN(self->event_count, self->event_capacity);
    PyObject *sites = list_of(self, self->sites->count + 1, describe_site);
    PyObject *stalls = sites == NULL ? NULL : list_of(self, self->stall_count, describe_stall);
    PyObject *turns = stalls == NULL ? NULL : list_of(self, BUCKETS, describe_bucket);
    return Py_BuildValue("NNNdy#K", sites, stalls, turns, self->longest_turn,
                         kept > 0 ? (char *)self->events : "", (Py_ssize_t)(kept * sizeof(Event)),
                         (unsigned long long)(self->event_count - kept));
}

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
    static char *names[] = {"asyncio_folders", "library_folders", "events", NULL};
    PyObject *asyncio_folders, *library_folders;
    Py_ssize_t events;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OOn", names, &asyncio_folders,
                                     &library_folders, &events)) {
        return NULL;
    }
    if (!is_tuple_of_text(asyncio_folders) || !is_tuple_of_text(library_folders) || events < 0) {
        return PyErr_Format(PyExc_TypeError, "expected two tuples of str and a count");
    }
    Recorder *self = (Recorder *)type->tp_alloc(type, 0);
    if (self == NULL) {
        return NULL;
    }
    self->sites = PyMem_Calloc(1, sizeof(Sites));
    self->events = events > 0 ? PyMem_Calloc(events, sizeof(Event)) : NULL;
    self->event_capacity = events;
    if (self->sites == NULL || (events > 0 && self->events == NULL)) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    self->sites->asyncio_folders = Py_NewRef(asyncio_folders);
    self->sites->library_folders = Py_NewRef(library_folders);
    return (PyObject *)self;
}

/* There is no tp_clear: a cycle would pass through a class or a dict, which have theirs. */
static int
Recorder_traverse(Recorder *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    for (int i = 0; i < self->stall_count; i++) {
        Py_VISIT(self->stalls[i].samples);
    }
    return self->sites == NULL ? 0 : sites_traverse(self->sites, visit, arg);
}

static void
Recorder_dealloc(Recorder *self)
{
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    for (int i = 0; i < self->stall_count; i++) {
        Py_XDECREF(self->stalls[i].samples);
    }
    if (self->sites != NULL) {
        sites_clear(self->sites);
    }
    PyMem_Free(self->sites);
    PyMem_Free(self->events);
    type->tp_free(self);
    Py_DECREF(type);
}

LOCKED_METHOD(Recorder_stall_samples)
LOCKED_METHOD(Recorder_suggest)
LOCKED_METHOD(Recorder_finish)

static PyMethodDef methods[] = {
    {"stall_samples", Recorder_stall_samples_locked, METH_NOARGS,
     "stall_samples($self, /)\n--\n\n"
     "A dict that is kept with the running step, or None unless that step is a stall."},
    {"suggest", Recorder_suggest_locked, METH_VARARGS,
     "suggest($self, samples, code, /)\n--\n\n"
     "Name the step that has these samples after `code`, unless it has as good a name."},
    {"finish", Recorder_finish_locked, METH_NOARGS,
     "finish($self, /)\n--\n\n"
     "Stop, and return (sites, stalls, turns, longest turn, events, dropped events)."},
    {0},
};

static PyObject *
Loop_record_into(PyObject *self, PyObject *object)
{
    if (!Py_IS_TYPE(object, recorder_type)) {
        return PyErr_Format(PyExc_TypeError, "%R is not a Recorder", object);
    }
    Recorder *recorder = (Recorder *)object;
    recorder->run_start = platform_monotonic();
    WITH_OBJECT_LOCKED(recorder, recorder_open_turn(recorder, 0, recorder->run_start));
    recorder->base.ops = &recorder_ops;
    Py_XSETREF(((Loop *)self)->observer, (Observer *)Py_NewRef(recorder));
    Py_RETURN_NONE;
}

PyMethodDef recorder_methods[] = {
    {"_record_into", Loop_record_into, METH_O,
     "_record_into($self, recorder, /)\n--\n\nCall it in the loop's thread as each run begins."},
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
    if (recorder_type == NULL && sites_init() == 0) {
        recorder_type = (PyTypeObject *)PyType_FromSpec(&spec);
    }
    if (recorder_type == NULL || PyModule_AddFunctions(module, functions) < 0) {
        return -1;
    }
    return PyModule_AddType(module, recorder_type);
}
