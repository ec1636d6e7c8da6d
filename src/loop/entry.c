#include "loop/entry.h"

#include "support/calls.h"
#include "task/step.h"

static inline bool
holds_handle(const Entry *entry)
{
    return entry->job->kind == JOB_HANDLE || entry->job->kind == JOB_STOCK_HANDLE;
}

static inline int
run_in_context(Loop *loop, const Entry *entry)
{
    if (entry->context == NULL) {
        return entry->job->run(loop, entry->target, entry->arg);
    }
    if (PyContext_Enter(entry->context) < 0) {
        return -1;
    }
    int status = entry->job->run(loop, entry->target, entry->arg);
    return PyContext_Exit(entry->context) < 0 ? -1 : status;
}

int
entry_run_plainly(Loop *loop, const Entry *entry)
{
    if (likely(run_in_context(loop, entry) == 0)) {
        return 0;
    }
    if (holds_handle(entry)) {
        return -1; /* Handles report for themselves. */
    }
    return handle_report_failure(loop, entry->target, &entry->arg, entry->arg != NULL,
                                 entry->context);
}

/* `parts` is (job, loop, target) or (job, loop, target, arg). */
static PyObject *
run_parts(PyObject *parts, PyObject *unused)
{
    const Job *job = PyLong_AsVoidPtr(PyTuple_GET_ITEM(parts, 0));
    PyObject *arg = PyTuple_GET_SIZE(parts) > 3 ? PyTuple_GET_ITEM(parts, 3) : NULL;
    Loop *loop = (Loop *)PyTuple_GET_ITEM(parts, 1);
    return none_or_error(job->run(loop, PyTuple_GET_ITEM(parts, 2), arg));
}

/* For a job that has no counterpart in Python, such as a transport's. */
static PyObject *
job_as_callback(Loop *loop, const Entry *entry)
{
    static PyMethodDef method = {"run_job", run_parts, METH_NOARGS, NULL};
    PyObject *job = PyLong_FromVoidPtr((void *)entry->job);
    PyObject *parts =
        job ? PyTuple_Pack(entry->arg ? 4 : 3, job, loop, entry->target, entry->arg) : NULL;
    PyObject *run = parts ? PyCFunction_New(&method, parts) : NULL;
    PyObject *callback = run ? PyObject_CallMethod((PyObject *)loop, "_name_job", "OOz", run,
                                                   entry->target, entry->job->name)
                             : NULL;
    Py_XDECREF(run);
    Py_XDECREF(parts);
    Py_XDECREF(job);
    return callback;
}

PyObject *
entry_as_handle(Loop *loop, const Entry *entry)
{
    if (holds_handle(entry)) {
        return Py_NewRef(entry->target);
    }
    const Job *job = entry->job;
    PyObject *callback = job == &callback_job ? Py_NewRef(entry->target)
                         : job == &wake_job   ? step_new_wakeup((Task *)entry->target)
                         : job == &step_job   ? step_new_callable((Task *)entry->target, entry->arg)
                                              : job_as_callback(loop, entry);
    if (callback == NULL) {
        return NULL;
    }
    bool has_arg = entry->arg != NULL && (job == &callback_job || job == &wake_job);
    Handle *handle = handle_new(state.Handle, loop, callback, &entry->arg, has_arg, entry->context);
    Py_DECREF(callback);
    return (PyObject *)handle;
}

static void
set_current_handle(Loop *loop, PyObject *handle)
{
    lock_acquire(&loop->lock);
    PyObject *old = loop->current_handle;
    loop->current_handle = Py_XNewRef(handle);
    lock_release(&loop->lock);
    Py_XDECREF(old);
}

static int
run_in_debug_mode(Loop *loop, const Entry *entry)
{
    if (entry->job->kind == JOB_HANDLE && ((Handle *)entry->target)->cancelled) {
        return 0;
    }
    double start, end;
    if (loop_time(loop, &start) < 0) {
        return -1;
    }
    set_current_handle(loop, holds_handle(entry) ? entry->target : NULL);
    int status = entry_run_plainly(loop, entry);
    set_current_handle(loop, NULL);
    if (status < 0 || loop_time(loop, &end) < 0) {
        return -1;
    }
    PyObject *duration = PyFloat_FromDouble(end - start);
    if (duration == NULL) {
        return -1;
    }
    status = discard_result(
        call_method(STR(_report_slow_callback), (PyObject *)loop, entry->target, duration));
    Py_DECREF(duration);
    return status;
}

static COLD int
run_as_asyncio_does(Loop *loop, const Entry *entry)
{
    if (!patched(FAST_RUN_HANDLE)) {
        return run_in_debug_mode(loop, entry);
    }
    Entry through_python = {.job = &stock_handle_job, .target = entry_as_handle(loop, entry)};
    if (through_python.target == NULL) {
        return -1;
    }
    int status = (loop->debug ? run_in_debug_mode : entry_run_plainly)(loop, &through_python);
    Py_DECREF(through_python.target);
    return status;
}

int
turn_run_entry(Loop *loop, const Entry *entry)
{
    return unlikely(loop->debug || patched(FAST_RUN_HANDLE)) ? run_as_asyncio_does(loop, entry)
                                                             : entry_run_plainly(loop, entry);
}
