#include "loop/turn.h"

#include "cpython/snapshot.h"
#include "loop/deferred.h"
#include "loop/gil.h"
#include "loop/pacer.h"
#include "support/calls.h"

#include <float.h>
#include <math.h>

/* Polling */

static int
find_timeout(Loop *loop, double *timeout)
{
    double now = 0;
    /* A signal that came during the last turn would not interrupt the wait. */
    if (PyErr_CheckSignals() < 0 ||
        (shared_load(loop->timers.length) > 0 && loop_time(loop, &now) < 0)) {
        return -1;
    }
    lock_acquire(&loop->lock);
    *timeout = loop->timers.length > 0 ? timers_next(&loop->timers) - now : POLLER_FOREVER;
    lock_release(&loop->lock);
    *timeout = loop->stopping ? 0 : *timeout;
    return 0;
}

/* gevent's greenlets run only during a wait of its own, and a profiler that hooks calls, such as
 * pyinstrument, sees only a wait that is in a Python frame. */
static COLD int
wait_in_python(Loop *loop, double timeout)
{
    size_t queued = shared_load(loop->ready.length);
    int fd = poller_poll(loop, 0) < 0 ? -1 : poller_lend(loop);
    if (fd < 0) {
        return -1;
    }
    size_t now_queued = shared_load(loop->ready.length);
    timeout = now_queued > 0 ? 0 : Py_MAX(0, Py_MIN(timeout, POLLER_FOREVER));
    loop_start_stopwatch(loop, &loop->stats.idle);
    loop->pause.began = platform_monotonic();
    int status = discard_result(PyObject_CallMethod((PyObject *)loop, "_wait", "id", fd, timeout));
    double end = platform_monotonic();
    loop->pause.woke = end;
    loop->pause.resumed = end;
    loop->pause.is_timed = true;
    loop_stop_stopwatch(loop, &loop->stats.idle);
    /* A second poll would queue the same descriptors again. */
    return (status < 0 || now_queued > queued) ? status : poller_poll(loop, 0);
}

static inline int
poll_for(Loop *loop, double timeout)
{
    if (pacer_before_poll(&timeout) < 0) {
        return -1;
    }
    if (likely(timeout <= 0 && !loop->has_greenlets)) {
        if (gil_offer_if_due(loop) < 0) {
            return -1;
        }
        return shared_load(loop->watch_count) > 0 ? poller_poll(loop, 0) : 0;
    }
    loop->pause.is_timed = false;
    bool in_python = loop->has_greenlets || is_being_profiled();
    if ((unlikely(in_python) ? wait_in_python : poller_poll)(loop, timeout) < 0 ||
        gil_report_pause(loop) < 0) {
        return -1;
    }
    return PyErr_CheckSignals();
}

static inline int
poll_descriptors(Loop *loop)
{
    double timeout = 0;
    bool is_idle = shared_load(loop->ready.length) == 0;
    return (is_idle && find_timeout(loop, &timeout) < 0) ? -1 : poll_for(loop, timeout);
}

/* Timers */

static inline int
queue_due_timers(Loop *loop)
{
    double now;
    if (shared_load(loop->timers.length) == 0) {
        return 0;
    }
    if (loop_time(loop, &now) < 0) {
        return -1;
    }
    /* asyncio counts a timer as due when the clock cannot tell its deadline from now. */
    double limit = now + Py_MAX(PLATFORM_CLOCK_RESOLUTION, fabs(now) * DBL_EPSILON);
    Timers *timers = &loop->timers;
    bool out_of_memory = false;
    lock_acquire(&loop->lock);
    while (timers_has_due(timers, limit)) {
        Entry *entry = loop_append(loop);
        if (entry == NULL) {
            out_of_memory = true;
            break;
        }
        *entry = (Entry){&handle_job, (PyObject *)timers_pop(timers), NULL, NULL, entry->queued_at};
    }
    lock_release(&loop->lock);
    if (out_of_memory) {
        PyErr_NoMemory();
        return -1;
    }
    return 0;
}

/* Running what is ready */

/* A callback further up the stack may be in the entry's context, which cannot be entered twice.
 * Returns 1 if the entry has been put off until that has returned, 0 to run it, or -1. */
static COLD int
put_off_if_entered(Loop *loop, Entry *entry)
{
    Handle *handle = entry->job == &handle_job ? (Handle *)entry->target : NULL;
    if (entry->job->kind != JOB_STOCK_HANDLE &&
        !context_is_entered(handle != NULL ? handle->context : entry->context)) {
        return 0;
    }
    if (entry->job->kind == JOB_TRANSPORT) {
        /* In asyncio, a transport's other callbacks have copies of their own. */
        PyObject *copy = PyContext_Copy(entry->context);
        if (copy != NULL) {
            Py_SETREF(entry->context, copy);
        }
        return copy == NULL ? -1 : 0;
    }
    PyObject *work = entry_as_handle(loop, entry);
    int is_put_off = work ? result_is_true(call_method(STR(_put_off), (PyObject *)loop, work)) : -1;
    Py_XDECREF(work);
    return is_put_off;
}

/* Returns 1 if the entry is ready to run, 0 if it is not to be run now, or -1. */
static inline int
prepare(Loop *loop, Entry *entry)
{
    if (snapshot_to_context(&entry->context) < 0 ||
        (entry->job == &handle_job && handle_prepare((Handle *)entry->target) < 0)) {
        return -1;
    }
    int is_put_off = unlikely(loop->may_be_nested) ? put_off_if_entered(loop, entry) : 0;
    return is_put_off < 0 ? -1 : !is_put_off;
}

static COLD void
put_back(Loop *loop, const Entry *entry)
{
    lock_acquire(&loop->lock);
    Entry *place = ready_prepend(&loop->ready);
    if (place != NULL) {
        *place = *entry;
    }
    lock_release(&loop->lock);
    if (place == NULL) {
        entry_release(entry);
    }
}

/* What these entries queue waits for the next turn. */
static inline int
run_ready(Loop *loop)
{
    Entry entry;
    size_t left = shared_load(loop->ready.length);
    for (; left > 0 && loop_pop(loop, &loop->ready, &entry); left--) {
        int status = prepare(loop, &entry);
        if (unlikely(status < 0)) {
            put_back(loop, &entry); /* The error leaves the loop, and no work is lost. */
            return -1;
        }
        if (likely(status > 0)) {
            shared_add(loop->stats.entries_run, 1);
            status = unlikely(loop->observer != NULL) ? loop->observer->ops->run_entry(loop, &entry)
                                                      : turn_run_entry(loop, &entry);
        }
        entry_release(&entry);
        if (unlikely(status < 0) || deferred_run_if_late(loop) < 0) {
            return -1;
        }
    }
    return 0;
}

static inline int
run_callbacks(Loop *loop)
{
    bool was_in_turn = loop->in_turn;
    loop->in_turn = true;
    int status = run_ready(loop);
    loop->in_turn = was_in_turn;
    return deferred_run_any(loop) < 0 ? -1 : status;
}

/* The turn */

static int
run_turn(Loop *loop)
{
    shared_add(loop->stats.turns, 1);
    if (poll_descriptors(loop) < 0) {
        return -1;
    }
    if (queue_due_timers(loop) < 0) {
        return -1;
    }
    return run_callbacks(loop);
}

/* Whether Python code has put timers in `_scheduled` that only asyncio's turn can run; or -1. */
static inline int
has_foreign_timers(Loop *loop)
{
    return unlikely(loop->has_lent_timers)
               ? result_is_true(call_method(STR(_has_foreign_timers), (PyObject *)loop))
               : 0;
}

static int
run_turn_in_c_or_python(Loop *loop, bool is_replaced)
{
    int in_python = is_replaced ? 1 : has_foreign_timers(loop);
    if (likely(in_python == 0)) {
        return run_turn(loop);
    }
    return in_python < 0 ? -1
                         : discard_result(call_inherited(state.SelectorEventLoop, STR(_run_once),
                                                         (PyObject *)loop, NULL, 0, NULL));
}

static PyObject *
Loop_run_once(PyObject *self, PyObject *unused)
{
    Loop *loop = (Loop *)self;
    bool forever = loop->starting_forever;
    loop->starting_forever = false;
    int status =
        deferred_run_any(loop) < 0 ? -1 : run_turn_in_c_or_python(loop, patched(FAST_RUN_ONCE));
    while (forever && status == 0 && !loop->stopping) {
        if (loop_gives_way(loop, FAST_RUN_ONCE)) {
            return call_method(STR(_note_replaced_turn), self);
        }
        status = run_turn_in_c_or_python(loop, false);
    }
    return none_or_error(status);
}

/* For a turn that may be inside a callback of another. */
static PyObject *
Loop_run_nested_turn(PyObject *self, PyObject *unused)
{
    Loop *loop = (Loop *)self;
    bool was_nested = loop->may_be_nested;
    loop->may_be_nested = true;
    int status = deferred_run_any(loop) < 0 ? -1 : run_turn_in_c_or_python(loop, false);
    loop->may_be_nested = was_nested;
    return none_or_error(status);
}

/* The first phase alone, for a turn that is written in Python. */
static PyObject *
Loop_poll(PyObject *self, PyObject *seconds)
{
    Loop *loop = (Loop *)self;
    double timeout = seconds == Py_None ? POLLER_FOREVER : PyFloat_AsDouble(seconds);
    if (PyErr_Occurred() || deferred_run_any(loop) < 0) {
        return NULL;
    }
    shared_add(loop->stats.turns, 1);
    return none_or_error(poll_for(loop, timeout));
}

/* asyncio's, for its set-up and clean-up, but its first call to _run_once() does all the turns. */
static PyObject *
Loop_run_forever(PyObject *self, PyObject *unused)
{
    Loop *loop = (Loop *)self;
    /* Python 3.13.0 would check too late, and clean up after the run that is in progress. */
    if (loop_check_open(loop) < 0 || discard_result(call_method(STR(_check_running), self)) < 0) {
        return NULL;
    }
    loop->starting_forever = !loop_gives_way(loop, FAST_RUN_ONCE) && !patched(FAST_RUN_FOREVER);
    PyObject *result =
        call_inherited(state.SelectorEventLoop, STR(run_forever), self, NULL, 0, NULL);
    loop->starting_forever = false;
    return result;
}

PyMethodDef turn_methods[] = {
    {"run_forever", Loop_run_forever, METH_NOARGS,
     "run_forever($self, /)\n--\n\nRun turns until stop() is called."},
    {"_run_once", Loop_run_once, METH_NOARGS, NULL},
    {"_run_nested_turn", Loop_run_nested_turn, METH_NOARGS, NULL},
    {"_poll", Loop_poll, METH_O, NULL},
    {0},
};
