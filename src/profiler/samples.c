#include "profiler/samples.h"

enum { MOST_FRAMES = 64, MOST_SAMPLES = 256, MOST_HOLDERS = 1024 };

typedef struct {
    PyObject *frames;     /* a list */
    PyObject *users_line; /* borrowed from it: the user's innermost, or else the innermost */
    uint32_t site;        /* the best name for the work */
    bool is_importing;
} Stack;

static bool
is_named(PyObject *name, const char *text)
{
    return PyUnicode_CompareWithASCIIString(name, text) == 0;
}

/* Returns false at the frame that runs the loop, and on failure. */
static bool
add_frame(Sites *sites, Stack *stack, PyCodeObject *code, int line)
{
    Origin origin = sites_origin(sites, code);
    bool is_users = origin >= ORIGIN_DECORATOR;
    if (!is_users &&
        (is_named(code->co_name, "run_forever") || is_named(code->co_name, "run_until_complete"))) {
        return false;
    }
    PyObject *frame = Py_BuildValue("OOiO", code->co_qualname, code->co_filename, line,
                                    is_users ? Py_True : Py_False);
    bool added = frame != NULL && PyList_Append(stack->frames, frame) == 0;
    if (added && (stack->users_line == NULL || (is_users && stack->site == SITE_UNKNOWN))) {
        stack->users_line = frame;
    }
    if (is_users) {
        stack->site = sites_better(sites, sites_name_code(sites, code), stack->site);
    }
    stack->is_importing |= is_named(code->co_filename, "<frozen importlib._bootstrap>");
    Py_XDECREF(frame);
    return added;
}

static Stack
read_stack(Sites *sites, PyThreadState *thread)
{
    Stack stack = {.frames = PyList_New(0)};
    PyFrameObject *frame = stack.frames == NULL ? NULL : PyThreadState_GetFrame(thread);
    while (frame != NULL) {
        PyCodeObject *code = PyFrame_GetCode(frame);
        bool goes_on = add_frame(sites, &stack, code, PyFrame_GetLineNumber(frame)) &&
                       PyList_GET_SIZE(stack.frames) < MOST_FRAMES;
        Py_DECREF(code);
        Py_SETREF(frame, goes_on ? PyFrame_GetBack(frame) : NULL);
    }
    return stack;
}

static void
add_sample(Step *step, Cause cause, PyObject *thread, const Stack *stack, double seconds)
{
    if (seconds <= 0 || stack->frames == NULL || PyErr_Occurred()) {
        return;
    }
    step->samples = step->samples == NULL ? PyDict_New() : step->samples;
    if (step->samples == NULL) {
        return;
    }
    PyObject *key = Py_BuildValue("iON", cause, thread, PyList_AsTuple(stack->frames));
    PyObject *old = key == NULL ? NULL : PyDict_GetItemWithError(step->samples, key);
    if (key != NULL && (old != NULL || PyDict_GET_SIZE(step->samples) < MOST_SAMPLES)) {
        PyObject *sum = PyFloat_FromDouble(seconds + (old == NULL ? 0 : PyFloat_AS_DOUBLE(old)));
        if (sum != NULL) {
            PyDict_SetItem(step->samples, key, sum);
            Py_DECREF(sum);
        }
    }
    Py_XDECREF(key);
}

static void
add_holder(PyObject *holders, PyObject *line, PyObject *thread, double seconds)
{
    PyObject *old = PyDict_GetItemWithError(holders, line);
    if (old != NULL || PyDict_GET_SIZE(holders) < MOST_HOLDERS) {
        seconds += old == NULL ? 0 : PyFloat_AS_DOUBLE(PyTuple_GET_ITEM(old, 0));
        PyObject *value = Py_BuildValue("dO", seconds, thread);
        if (value != NULL) {
            PyDict_SetItem(holders, line, value);
            Py_DECREF(value);
        }
    }
}

/* Now, as the thread may be gone by the time that Python reads the sample. */
static PyObject *
name_thread(const Recorder *self, const PyThreadState *thread)
{
    PyObject *key = PyLong_FromUnsignedLong(thread->thread_id);
    PyObject *object = key == NULL ? NULL : PyDict_GetItemWithError(self->threads, key);
    PyObject *name = object == NULL ? NULL : PyObject_GenericGetAttr(object, STR(_name));
    Py_XDECREF(key);
    if (name != NULL && PyUnicode_CheckExact(name)) {
        return name;
    }
    Py_XDECREF(name);
    PyErr_Clear();
    return PyUnicode_FromFormat("%lu", thread->native_thread_id);
}

static double
take_unsampled(Seen *seen, Cause cause)
{
    return (double)atomic_exchange(&seen->unsampled[cause], 0) / 1e6;
}

static void
sample_holder(Recorder *self, Step *step)
{
    PyThreadState *holder = self->meter.seen.holder;
    double seconds = take_unsampled(&self->meter.seen, CAUSE_GIL);
    PyObject *name = seconds > 0 && thread_exists(holder) ? name_thread(self, holder) : NULL;
    if (name != NULL) {
        Stack stack = read_stack(self->sites, holder);
        add_sample(step, CAUSE_GIL, name, &stack, seconds);
        if (stack.users_line != NULL && !PyErr_Occurred()) {
            add_holder(self->holders, stack.users_line, name, seconds);
        }
        Py_XDECREF(stack.frames);
        Py_DECREF(name);
    }
    PyErr_Clear();
}

static void
sample_loop(Recorder *self, Step *step)
{
    double cpu = take_unsampled(&self->meter.seen, CAUSE_CPU);
    double blocking = take_unsampled(&self->meter.seen, CAUSE_BLOCKING);
    if (cpu + blocking > 0 && !self->meter.is_collecting && thread_exists(self->meter.thread)) {
        Stack stack = read_stack(self->sites, self->meter.thread);
        add_sample(step, CAUSE_CPU, Py_None, &stack, cpu);
        add_sample(step, CAUSE_BLOCKING, Py_None, &stack, blocking);
        step->sampled_site = sites_better(self->sites, step->sampled_site, stack.site);
        step->importing += stack.is_importing ? cpu + blocking : 0;
        Py_XDECREF(stack.frames);
    }
    PyErr_Clear();
}

void
samples_take(Recorder *self)
{
    double start = self->meter.seen.start;
    if (recorder_is_paused(self)) {
        if (start == self->loop->pause.woke) {
            sample_holder(self, &self->waking);
        }
    } else if (start == self->meter.since) {
        sample_holder(self, &self->running[self->depth]);
        sample_loop(self, &self->running[self->depth]);
    }
}

void
samples_take_holder(Recorder *self, Step *step, double start)
{
    if (self->meter.seen.start == start && self->meter.seen.holder != NULL) {
        PyObject *exception = PyErr_GetRaisedException();
        int stopped = world_stop();
        sample_holder(self, step);
        world_start(stopped);
        PyErr_SetRaisedException(exception);
    }
}
