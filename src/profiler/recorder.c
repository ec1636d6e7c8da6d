#include "profiler/recorder.h"

#include "loop/handle.h"
#include "loop/turn.h"
#include "profiler/records.h"
#include "support/calls.h"

/* Turns */

static size_t
bucket_of(double seconds)
{
    uint64_t nanoseconds = (uint64_t)(seconds * 1e9) | (1U << BUCKET_BITS);
    size_t shift = 63 - BUCKET_BITS - (size_t)__builtin_clzll(nanoseconds);
    return (shift << BUCKET_BITS) + (nanoseconds >> shift) - (1U << BUCKET_BITS);
}

static void
close_turn(Recorder *self)
{
    double length = self->turn_end - self->turn_start;
    if (length > 0) {
        size_t bucket = bucket_of(length);
        self->turns[bucket].count++;
        self->turns[bucket].total += length;
        self->longest_turn = Py_MAX(self->longest_turn, length);
    }
}

void
recorder_open_turn(Recorder *self, uint64_t turn, double now)
{
    close_turn(self);
    self->turn = turn;
    self->previous_turn_start = self->turn_start;
    self->turn_start = self->turn_end = now;
}

/* Steps */

static void
keep_stall(Recorder *self, Step step)
{
    PyObject *dropped = NULL;
    if (self->stall_count < MAX_STALLS) {
        self->stall_count++;
    } else if (step.held > self->stalls[MAX_STALLS - 1].held) {
        dropped = self->stalls[MAX_STALLS - 1].samples;
    } else {
        return;
    }
    int place = self->stall_count - 1;
    for (; place > 0 && self->stalls[place - 1].held < step.held; place--) {
        self->stalls[place] = self->stalls[place - 1];
    }
    Py_XINCREF(step.samples);
    self->stalls[place] = step;
    Py_XDECREF(dropped);
}

static void
end_step(Recorder *self, double now)
{
    Step step = self->running[--self->depth];
    double duration = now - step.start;
    if (self->depth > 0) {
        self->running[self->depth - 1].nested += duration;
    } else {
        atomic_store_explicit(&self->busy_since, 0, memory_order_relaxed);
    }
    step.held = duration - step.nested;
    step.work.site = sites_better(self->sites, step.work.site, step.sampled_site);
    Site *site = &self->sites->all[step.work.site];
    site->steps++;
    site->held += step.held;
    site->waited += step.waited;
    site->longest = Py_MAX(site->longest, step.held);
    self->turn_end = now;
    if (self->events != NULL) {
        self->events[self->event_count++ % self->event_capacity] =
            (Event){step.start, duration, (float)step.waited, step.work.site};
    }
    if (unlikely(step.held >= SHORTEST_STALL)) {
        keep_stall(self, step);
    }
    Py_XDECREF(step.samples);
}

/* Returns the step's depth for recorder_leave(), or MAX_NESTING if it is not recorded. */
static int
enter(Recorder *self, Loop *loop, Work work, double ready_at, double now)
{
    if (unlikely(self->finished || self->depth == MAX_NESTING)) {
        return MAX_NESTING;
    }
    if (loop->stats.turns != self->turn) {
        recorder_open_turn(self, loop->stats.turns, now);
    }
    if (self->depth == 0) {
        atomic_store_explicit(&self->busy_since, now, memory_order_relaxed);
    }
    self->running[self->depth] = (Step){.work = work, .start = now, .waited = now - ready_at};
    return self->depth++;
}

void
recorder_leave(Recorder *self, int depth, uint32_t site_afterwards, double now)
{
    if (unlikely(depth >= MAX_NESTING || depth >= self->depth)) {
        return;
    }
    Work *work = &self->running[depth].work;
    work->site = sites_better(self->sites, work->site, site_afterwards);
    while (self->depth > depth) {
        end_step(self, now);
    }
}

/* Steals the coroutine, which may be NULL. Leaves a raised exception as it is. */
static void
after_step(Recorder *self, int depth, Work work, PyObject *coroutine)
{
    double now = platform_monotonic();
    /* A framework's task may have reached the user's handler only in this step. */
    if (coroutine != NULL && self->sites->all[work.site].origin < ORIGIN_USER) {
        PyObject *exception = PyErr_GetRaisedException();
        work = sites_name_coroutine(self->sites, coroutine);
        PyErr_SetRaisedException(exception);
    }
    WITH_OBJECT_LOCKED(self, recorder_leave(self, depth, work.site, now));
    Py_XDECREF(coroutine);
}

static bool
is_timer(const Entry *entry)
{
    return entry->job->kind == JOB_HANDLE && Py_IS_TYPE(entry->target, state.TimerHandle);
}

static double
ready_since(const Recorder *self, const Loop *loop, const Entry *entry)
{
    double since = entry->queued_at;
    if (is_timer(entry)) {
        /* A deadline may have been past when it was set, but it was set after the last turn began.
         */
        double earliest =
            loop->stats.turns == self->turn ? self->previous_turn_start : self->turn_start;
        since = Py_MIN(since, Py_MAX(((Handle *)entry->target)->when, earliest));
    }
    return Py_MAX(since, self->run_start);
}

/* A task whose sleep() ends late has been ready since the timer's deadline. */
static void
backdate_entries(Loop *loop, size_t first, double ready_at)
{
    ReadyQueue *queue = &loop->ready;
    lock_acquire(&loop->lock);
    for (size_t i = first; i < queue->length; i++) {
        queue->entries[(queue->head + i) & (queue->capacity - 1)].queued_at = ready_at;
    }
    lock_release(&loop->lock);
}

static int
recorder_run_entry(Loop *loop, const Entry *entry)
{
    if (entry->job->kind == JOB_HANDLE && ((Handle *)entry->target)->cancelled) {
        return turn_run_entry(loop, entry);
    }
    Recorder *self = (Recorder *)Py_NewRef(loop->observer);
    PyObject *coroutine;
    Work work = sites_name_entry(self->sites, entry, &coroutine);
    double now = platform_monotonic(), ready_at = ready_since(self, loop, entry);
    bool wakes_others = is_timer(entry) && self->sites->all[work.site].origin == ORIGIN_ASYNCIO;
    size_t queued = loop->ready.length;
    int depth;
    WITH_OBJECT_LOCKED(self, depth = enter(self, loop, work, wakes_others ? now : ready_at, now));
    int status = turn_run_entry(loop, entry);
    if (wakes_others) {
        backdate_entries(loop, queued, ready_at);
    }
    after_step(self, depth, work, coroutine);
    Py_DECREF(self);
    return status;
}

static int
recorder_run_eagerly(Loop *loop, PyObject *task, int (*step)(PyObject *task))
{
    Recorder *self = (Recorder *)Py_NewRef(loop->observer);
    PyObject *coroutine;
    Work work = sites_name_task(self->sites, task, &coroutine);
    double now = platform_monotonic();
    int depth;
    WITH_OBJECT_LOCKED(self, depth = enter(self, loop, work, now, now));
    int status = step(task);
    after_step(self, depth, work, coroutine);
    Py_DECREF(self);
    return status;
}

const ObserverOps recorder_ops = {recorder_run_entry, recorder_run_eagerly, NULL};
