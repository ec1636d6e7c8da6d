#include "loop/turn.h"

#include "cpython/snapshot.h"
#include "loop/deferred.h"
#include "loop/pacer.h"
#include "support/calls.h"

#include <float.h>
#include <math.h>

/* A poll also lets signal handlers and other threads in, which callbacks in C never would. */
enum { MOST_UNPOLLED_TURNS = 64 };

/* Resolution of CLOCK_MONOTONIC. asyncio counts a timer this close as due. */
#define CLOCK_RESOLUTION 1e-9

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

static inline int
run_and_report(Loop *loop, const Entry *entry)
{
    if (likely(run_in_context(loop, entry) == 0)) {
        return 0;
    }
    if (entry->job->kind == JOB_HANDLE || entry->job->kind == JOB_STOCK_HANDLE) {
        return -1; /* Handles report for themselves. */
    }
    return handle_report_failure(loop, entry->target, &entry->arg, entry->arg != NULL,
                                 entry->context);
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

static COLD int
run_in_debug_mode(Loop *loop, const Entry *entry)
{
    bool is_handle = entry->job->kind == JOB_HANDLE || entry->job->kind == JOB_STOCK_HANDLE;
    if (entry->job->kind == JOB_HANDLE && ((Handle *)entry->target)->cancelled) {
        return 0;
    }
    double start, end;
    if (loop_time(loop, &start) < 0) {
        return -1;
    }
    set_current_handle(loop, is_handle ? entry->target : NULL);
    int status = run_and_report(loop, entry);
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

int
turn_run_entry(Loop *loop, const Entry *entry)
{
    return unlikely(loop->debug) ? run_in_debug_mode(loop, entry) : run_and_report(loop, entry);
}

static inline bool
pop(Loop *loop, ReadyQueue *queue, Entry *entry)
{
    lock_acquire(&loop->lock);
    bool found = ready_pop(queue, entry);
    lock_release(&loop->lock);
    return found;
}

/* What these entries queue waits for the next turn. */
static int
run_ready(Loop *loop)
{
    Entry entry;
    for (size_t left = loop->ready.length; left > 0 && pop(loop, &loop->ready, &entry); left--) {
        loop->stats.entries_run++;
        snapshot_develop_or_drop(&entry.context);
        int status = unlikely(loop->observer != NULL) ? loop->observer->ops->run_entry(loop, &entry)
                                                      : turn_run_entry(loop, &entry);
        entry_release(&entry);
        if (unlikely(status < 0) || deferred_run_if_late(loop) < 0) {
            return -1;
        }
    }
    return 0;
}

/* The loop's own bookkeeping, which is neither counted nor timed. */
int
turn_run_queue(Loop *loop, ReadyQueue *queue)
{
    Entry entry;
    while (queue->length > 0 && pop(loop, queue, &entry)) {
        int status = run_and_report(loop, &entry);
        entry_release(&entry);
        if (status < 0) {
            return -1;
        }
    }
    return 0;
}

static int
find_timeout(Loop *loop, double *timeout)
{
    if (loop->ready.length > 0 || loop->immediate.length > 0 || loop->stopping) {
        *timeout = 0;
        return 0;
    }
    double now = 0;
    if (loop->timers.length > 0 && loop_time(loop, &now) < 0) {
        return -1;
    }
    lock_acquire(&loop->lock);
    *timeout = loop->timers.length > 0 ? timers_next(&loop->timers) - now : POLLER_FOREVER;
    lock_release(&loop->lock);
    return 0;
}

static int
queue_due_timers(Loop *loop)
{
    double now;
    if (loop_time(loop, &now) < 0) {
        return -1;
    }
    double limit = now + Py_MAX(CLOCK_RESOLUTION, fabs(now) * DBL_EPSILON);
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

/* Under gevent, threads are greenlets, which run only while the wait is gevent's own. */
static COLD int
wait_outside(Loop *loop, double timeout)
{
    size_t queued = loop->ready.length + loop->immediate.length;
    int fd = poller_poll(loop, 0) < 0 ? -1 : poller_lend(loop);
    if (fd < 0) {
        return -1;
    }
    size_t now_queued = loop->ready.length + loop->immediate.length;
    timeout = now_queued > 0 ? 0 : Py_MAX(0, Py_MIN(timeout, POLLER_FOREVER));
    double start = platform_monotonic();
    PyObject *wait = new_ref_or_none(loop->outside_wait);
    int status = discard_result(PyObject_CallFunction(wait, "id", fd, timeout));
    Py_DECREF(wait);
    loop->stats.idle_time += platform_monotonic() - start;
    /* A second poll would queue the same descriptors again. */
    return (status < 0 || now_queued > queued) ? status : poller_poll(loop, 0);
}

static int
poll_and_check_signals(Loop *loop)
{
    double timeout;
    /* A signal that came during the last turn would not interrupt the wait. */
    if ((loop->ready.length == 0 && PyErr_CheckSignals() < 0) || find_timeout(loop, &timeout) < 0) {
        return -1;
    }
    if (pacer_before_poll(&timeout) < 0 ||
        (likely(loop->outside_wait == NULL) ? poller_poll(loop, timeout)
                                            : wait_outside(loop, timeout)) < 0 ||
        (loop->observer && loop->observer->ops->note_pause &&
         loop->observer->ops->note_pause(loop) < 0) ||
        turn_run_queue(loop, &loop->immediate) < 0) {
        return -1;
    }
    return PyErr_CheckSignals();
}

static int
run_turn(Loop *loop, bool poll)
{
    loop->stats.turns++;
    if ((poll && poll_and_check_signals(loop) < 0) ||
        (loop->timers.length > 0 && queue_due_timers(loop) < 0)) {
        return -1;
    }
    loop->in_turn = true;
    int status = run_ready(loop);
    loop->in_turn = false;
    return (unlikely(loop->deferred.length > 0) && deferred_run_all(loop) < 0) ? -1 : status;
}

/* A turn that need not wait skips the poll if that would find nothing. */
static int
run_until_stopped(Loop *loop)
{
    int unpolled_turns = MOST_UNPOLLED_TURNS;
    do {
        bool poll = loop->ready.length == 0 || unpolled_turns == MOST_UNPOLLED_TURNS ||
                    (loop->watch_count > 0 && !poller_is_quiet(loop));
        unpolled_turns = poll ? 0 : unpolled_turns + 1;
        if (run_turn(loop, poll) < 0) {
            return -1;
        }
    } while (!loop->stopping && !loop_gives_way(loop, FAST_RUN_ONCE));
    return 0;
}

static PyObject *
Loop_run_once(PyObject *self, PyObject *unused)
{
    Loop *loop = (Loop *)self;
    bool forever = loop->starting_forever;
    loop->starting_forever = false;
    return none_or_error(forever ? run_until_stopped(loop) : run_turn(loop, true));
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
    if (pacer_enter() < 0) {
        return NULL;
    }
    int status = discard_result(call_method(STR(_note_run_start), self));
    loop->starting_forever = true;
    if (status == 0) {
        discard_result(call_inherited(state.BaseEventLoop, STR(run_forever), self, NULL, 0, NULL));
    }
    loop->starting_forever = false;
    PyObject *exception = PyErr_GetRaisedException();
    discard_result(call_method(STR(_note_run_end), self));
    error_restore(exception);
    exception = PyErr_GetRaisedException();
    pacer_leave();
    return none_or_error(error_restore(exception));
}

PyMethodDef turn_methods[] = {
    {"run_forever", Loop_run_forever, METH_NOARGS,
     "run_forever($self, /)\n--\n\nRun turns until stop() is called."},
    {"_run_once", Loop_run_once, METH_NOARGS, NULL},
    {0},
};
