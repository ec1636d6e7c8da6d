#include "cpython/layout.h"
#include "loop/entry.h"
#include "loop/handle.h"
#include "profiler/platform.h"
#include "profiler/records.h"
#include "profiler/samples.h"
#include "profiler/watcher.h"
#include "support/calls.h"

enum {
    STALLS_PER_BATCH = 256, /* of those that are in no hurry */
    MOST_UNTAKEN_STALLS = 4096,
    LONGEST_NAMING_PERIOD = 255,
};

#define NAMING_INTERVAL 2e-3

/* Imports are start-up until the loop has done this much else. */
#define STARTUP_SLACK 0.1

/* A shorter wait for the GIL counts only if there was work to do. The watcher causes such waits. */
#define LONG_WAIT 0.02

/* Turns */

static void
account(Recorder *self, double until, bool is_idle)
{
    double seconds = Py_MAX(0, until - self->accounted_at);
    self->accounted_at += seconds;
    for (int i = 0; i < self->tally_count; i++) {
        Tally *tally = self->tallies[i];
        tally->steady.seconds += seconds;
        tally->idle += is_idle ? seconds : 0;
    }
}

static void
close_turn(Recorder *self, double now)
{
    if (self->turn_start == 0) {
        return;
    }
    account(self, now, false);
    for (int i = 0; i < self->tally_count; i++) {
        Tally *tally = self->tallies[i];
        tally_add_turn(tally, Py_MAX(0, now - self->turn_start));
        if (unlikely(self->turn_is_startup)) {
            tally_end_startup(tally, now);
        }
    }
    if (unlikely(self->turn_is_startup)) {
        sites_end_startup(self->sites);
        self->turn_is_startup = false;
    }
    self->previous_turn_start = self->turn_start;
    self->turn_start = 0;
}

static void
open_turn(Recorder *self, double start, double earliest)
{
    self->turn = self->loop->stats.turns;
    self->turn_start = start;
    self->turn_earliest = earliest;
}

void
recorder_catch_up(Recorder *self)
{
    if (self->loop != NULL && recorder_is_paused(self)) {
        double began = self->loop->pause.began, woke = self->loop->pause.woke;
        close_turn(self, began);
        account(self, woke >= began ? woke : platform_monotonic(), true);
    }
}

/* Charging a step's time */

static void
charge(Recorder *self, uint32_t site, const Step *step, double seconds, uint32_t weight)
{
    double waited = site == step->work.site ? step->waited : 0;
    totals_add(&self->sites->all[site].steady, seconds, waited, weight);
    if (self->events != NULL) {
        /* The step's own event spans whatever interrupted it. */
        double duration = site == step->work.site ? self->meter.since - step->start : seconds;
        self->events[self->event_count++ % self->event_capacity] =
            (Event){step->start, duration, (float)waited, site};
    }
}

void
step_release(const Step *step)
{
    Py_XDECREF(step->task);
    Py_XDECREF(step->samples);
}

static bool
is_startup_import(const Recorder *self, const Step *step)
{
    double own = step->spent.length - step->spent.on[CAUSE_COLLECTOR];
    return step->importing > own / 2 && self->tally_count > 0 &&
           self->tallies[0]->steady.seconds < STARTUP_SLACK;
}

PyObject *
recorder_describe_stall(Recorder *self, const Step *step)
{
    PyObject *task = step->task == NULL ? NULL : call_method(STR(get_name), step->task);
    PyErr_Clear();
    const double *on = step->spent.on;
    PyObject *work = sites_describe(self->sites, step->work.site);
    PyObject *await = work == NULL ? NULL : sites_describe(self->sites, step->work.await_site);
    PyObject *stall = Py_BuildValue(
        "d(ddddd)NNNNinN", step->start, on[0], on[1], on[2], on[3], on[4], work, await,
        new_ref_or_none(task), new_ref_or_none(step->samples), step->spent.generation,
        step->spent.freed, PyBool_FromLong(is_startup_import(self, step)));
    Py_XDECREF(task);
    return stall;
}

static void
keep_stall(Recorder *self, const Step *step)
{
    bool is_reported = step->spent.length >= self->stall_seconds;
    for (int i = 0; i < self->tally_count; i++) {
        Tally *tally = self->tallies[i];
        tally->stalls += is_reported;
        tally->stall_time += is_reported ? step->spent.length : 0;
    }
    if ((is_reported || self->names_every_step) &&
        PyList_GET_SIZE(self->stalls) < MOST_UNTAKEN_STALLS) {
        PyObject *stall = recorder_describe_stall(self, step);
        if (stall == NULL || PyList_Append(self->stalls, stall) < 0) {
            PyErr_Clear();
        }
        Py_XDECREF(stall);
        if (is_reported || PyList_GET_SIZE(self->stalls) >= STALLS_PER_BATCH) {
            watcher_call_sampler();
        }
    }
}

static Work
name_step(Recorder *self, const Step *step)
{
    return step->task != NULL    ? sites_name_task(self->sites, step->task)
           : step->entry != NULL ? sites_name_entry(self->sites, step->entry)
                                 : (Work){.site = SITE_LOOP};
}

/* Naming runs Python code, which may end the recording, so `step` is a copy. */
static COLD void
settle_slowly(Recorder *self, Step step)
{
    PyObject *exception = PyErr_GetRaisedException();
    const double *on = step.spent.on;
    double own = on[CAUSE_CPU] + on[CAUSE_BLOCKING] + on[CAUSE_STARVED];
    double exact = self->is_rough ? ALWAYS_TIMED : SLOW;
    if (step.weight == 0 && step.spent.length >= exact) {
        step.work.site = name_step(self, &step).site;
    }
    step.work.site = sites_better(self->sites, step.work.site, step.sampled_site);
    if (own >= exact || step.weight > 0) {
        charge(self, step.work.site, &step, own, own >= exact ? 1 : step.weight);
    }
    if (on[CAUSE_COLLECTOR] > 0) {
        charge(self, SITE_COLLECTOR, &step, on[CAUSE_COLLECTOR], 1);
    }
    if (on[CAUSE_GIL] > 0) {
        charge(self, SITE_GIL, &step, on[CAUSE_GIL], 1);
    }
    for (int i = 0; i < self->tally_count; i++) {
        Tally *tally = self->tallies[i];
        for (int cause = 0; cause < CAUSES; cause++) {
            tally->lost[cause] += on[cause];
        }
    }
    self->turn_is_startup |= is_startup_import(self, &step);
    if (step.spent.length >= SLOW) {
        keep_stall(self, &step);
    }
    step_release(&step);
    PyErr_SetRaisedException(exception);
}

/* Charge what the step has spent so far. If it goes on, as around a nested run, it starts anew. */
static inline void
settle(Recorder *self, Step *step)
{
    if (likely(step->spent.length < SLOW && step->spent.length == step->spent.on[CAUSE_CPU] &&
               step->samples == NULL)) {
        if (step->weight > 0) {
            charge(self, step->work.site, step, step->spent.length, step->weight);
        }
        step->spent.length = step->spent.on[CAUSE_CPU] = 0;
        step->weight = 0;
        return;
    }
    Step ended = *step;
    *step = (Step){.entry = ended.entry, .task = Py_XNewRef(ended.task), .start = ended.start};
    settle_slowly(self, ended);
}

/* End the innermost step's stretch. */
static inline Step *
cut(Recorder *self, double now, bool may_have_slept)
{
    Step *step = &self->running[self->depth];
    double since = atomic_load_explicit(&self->meter.since, memory_order_relaxed);
    step->start = step->spent.length == 0 ? since : step->start;
    if (unlikely(now - since >= SLOW)) {
        samples_take_holder(self, step, since);
    }
    meter_cut(&self->meter, now, may_have_slept, &step->spent);
    return step;
}

/* Steps */

/* Whether to name the next step, and if so for how many it stands. A quiet loop names them all. */
static inline uint32_t
draw_weight(Recorder *self)
{
    if (self->names_every_step) {
        return 1;
    }
    if (likely(self->naming.countdown-- > 0)) {
        return 0;
    }
    uint32_t weight = self->naming.weight + 1, period = self->naming.period;
    bool is_busy = self->meter.since - self->naming.last_at < NAMING_INTERVAL;
    period = is_busy ? Py_MIN((period * 2) + 1, LONGEST_NAMING_PERIOD) : period / 2;
    self->naming.period = period;
    self->naming.last_at = self->meter.since;
    /* At random, or a program that repeats itself would show the same step each time. */
    self->naming.random = (self->naming.random * 1664525) + 1013904223;
    self->naming.countdown = self->naming.weight = (self->naming.random >> 16) % ((2 * period) + 1);
    return weight;
}

static inline void
note_suspension(Recorder *self, PyObject *task, double now)
{
    bool is_done;
    if (likely(layout.verified)) {
        is_done = ((Future *)task)->state != FUTURE_PENDING;
    } else {
        PyObject *exception = PyErr_GetRaisedException();
        is_done = result_is_true(call_method(STR(done), task)) != 0;
        PyErr_SetRaisedException(exception);
    }
    if (is_done) {
        suspensions_remove(&self->suspensions, task);
    } else {
        suspensions_set(&self->suspensions, task, now);
    }
}

/* Steals the task. */
static inline void
enter(Recorder *self, const Entry *entry, PyObject *task, Work work, uint32_t weight, double waited)
{
    Step *step = &self->running[++self->depth]; /* The rest is zero already. */
    step->entry = entry;
    step->task = task;
    step->work = work;
    step->weight = weight;
    step->waited = waited;
}

/* One reading of the clock for each step would be half of the monitor's cost. So under a threshold
 * that is long enough, quick steps share a stretch, which may add a few milliseconds to a stall. */
static inline bool
is_worth_timing(Recorder *self, const Step *step)
{
    if (!self->is_rough) {
        return true;
    }
    long tick = platform_tick(), last_tick = self->tick_at_last_step;
    self->tick_at_last_step = tick;
    return tick != last_tick || step->weight > 0 || self->depth > 1 ||
           self->meter.collected.length > 0 || step->spent.length > 0 || step->samples != NULL ||
           atomic_load_explicit(&self->looks, memory_order_relaxed) != self->looks_at_last_step;
}

static __attribute__((noinline)) void
time_step(Recorder *self)
{
    Step *step = cut(self, platform_monotonic(), true);
    self->looks_at_last_step = atomic_load_explicit(&self->looks, memory_order_relaxed);
    /* A framework's task may have reached the user's handler only in this step. */
    if (step->weight > 0 && step->task != NULL &&
        self->sites->all[step->work.site].origin < ORIGIN_USER) {
        PyObject *exception = PyErr_GetRaisedException();
        step->work.site = sites_better(self->sites, step->work.site, name_step(self, step).site);
        PyErr_SetRaisedException(exception);
    }
    settle(self, step);
}

/* Leaves a raised exception as it is. */
static inline void
leave(Recorder *self)
{
    Step *step = &self->running[self->depth];
    if (unlikely(is_worth_timing(self, step))) {
        time_step(self);
    }
    self->depth--;
    if (step->task != NULL) {
        note_suspension(self, step->task,
                        atomic_load_explicit(&self->meter.since, memory_order_relaxed));
        Py_CLEAR(step->task);
    }
}

static bool
is_timer(const Entry *entry)
{
    return entry->job->kind == JOB_HANDLE && Py_IS_TYPE(entry->target, state.TimerHandle);
}

static double
ready_since(const Recorder *self, const Entry *entry)
{
    double since = entry->queued_at;
    if (is_timer(entry)) {
        /* Its deadline may have been past when it was set, in the last turn or since. */
        since = Py_MIN(since, Py_MAX(((Handle *)entry->target)->when, self->previous_turn_start));
    }
    return Py_MAX(since, self->attached_at);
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

/* The profiler's extras: how long the work was ready, and how long its task was suspended. */
static int
run_and_count_waits(Recorder *self, Loop *loop, const Entry *entry, PyObject *task, Work work)
{
    double now = self->meter.since, ready_at = ready_since(self, entry);
    double suspended_at = task == NULL ? 0 : suspensions_get(&self->suspensions, task);
    if (suspended_at > 0 && work.await_site != SITE_UNKNOWN) {
        totals_add(&self->sites->all[work.await_site].steady, now - suspended_at, 0, 1);
    }
    bool wakes_others = is_timer(entry) && self->sites->all[work.site].origin == ORIGIN_ASYNCIO;
    size_t queued = shared_load(loop->ready.length);
    enter(self, entry, task, work, 1, wakes_others ? 0 : Py_MAX(0, now - ready_at));
    int status = turn_run_entry(loop, entry);
    if (wakes_others) {
        backdate_entries(loop, queued, ready_at);
    }
    leave(self);
    return status;
}

/* Close what came before an entry: the loop's own work, and perhaps a turn. */
static inline void
prepare_for_entry(Recorder *self, Loop *loop, const Entry *entry, bool is_named)
{
    /* The time since the last step is nearly always too short to be worth a reading of the clock.
     * If it was long, the watcher has looked meanwhile. */
    uint32_t looks = atomic_load_explicit(&self->looks, memory_order_relaxed);
    bool starts_turn = loop->stats.turns != self->turn;
    if (unlikely(is_named || self->depth > 0 || looks != self->looks_at_last_step ||
                 (starts_turn && self->is_rough))) {
        settle(self, cut(self, platform_monotonic(), true));
        Py_CLEAR(self->running[0].task);
    }
    if (unlikely(starts_turn) && self->loop != NULL) {
        double now = self->meter.since;
        close_turn(self, now);
        open_turn(self, now, now);
    }
    /* A poll that overslept, as on a busy machine, has delayed the whole turn. */
    if (is_timer(entry) && !loop_gives_way(loop, FAST_TIME)) {
        double due = Py_MAX(((Handle *)entry->target)->when, self->turn_earliest);
        self->turn_start = Py_MIN(self->turn_start, due);
    }
}

/* A child that carries on with its parent's run starts recording as a new run would. */
static COLD int
start_afresh(Loop *loop)
{
    Py_CLEAR(loop->observer);
    return discard_result(call_method(STR(_note_run_start), (PyObject *)loop));
}

static int
run_entry(Loop *loop, const Entry *entry)
{
    if (unlikely(((Recorder *)loop->observer)->is_inherited) && start_afresh(loop) < 0) {
        return -1;
    }
    Recorder *self = (Recorder *)loop->observer;
    if ((entry->job->kind == JOB_HANDLE && ((Handle *)entry->target)->cancelled) ||
        unlikely(self == NULL || self->loop != loop || self->depth + 1 == MAX_NESTING)) {
        return turn_run_entry(loop, entry);
    }
    Py_INCREF(self);
    PyObject *task = sites_find_task(entry);
    uint32_t weight = draw_weight(self);
    Work work = weight == 0    ? (Work){0}
                : task != NULL ? sites_name_task(self->sites, task)
                               : sites_name_entry(self->sites, entry);
    prepare_for_entry(self, loop, entry, weight > 0);
    int status;
    if (self->names_every_step) {
        status = run_and_count_waits(self, loop, entry, task, work);
    } else {
        enter(self, entry, task, work, weight, 0);
        status = turn_run_entry(loop, entry);
        leave(self);
    }
    Py_DECREF(self);
    return status;
}

/* The profiler gives an eager step a row of its own. To the monitor it is part of the one stall. */
static int
run_eagerly(Loop *loop, PyObject *task, int (*step)(PyObject *task))
{
    Recorder *self = (Recorder *)loop->observer;
    if (self->loop != loop || self->is_inherited || self->meter.thread != PyThreadState_Get()) {
        return step(task);
    }
    Py_INCREF(self);
    int status;
    if (self->names_every_step && self->depth + 1 < MAX_NESTING) {
        Work work = sites_name_task(self->sites, task);
        cut(self, platform_monotonic(), true);
        enter(self, NULL, Py_NewRef(task), work, 1, 0);
        status = step(task);
        leave(self);
    } else {
        status = step(task);
        note_suspension(self, task, self->meter.since);
    }
    Py_DECREF(self);
    return status;
}

/* Pauses */

static bool
has_work(Loop *loop, double now)
{
    lock_acquire(&loop->lock);
    bool found =
        loop->ready.length > 0 || (loop->timers.length > 0 && timers_next(&loop->timers) <= now);
    lock_release(&loop->lock);
    return found;
}

static int
note_pause(Loop *loop)
{
    Recorder *self = (Recorder *)loop->observer;
    if (unlikely(self->is_inherited)) {
        return start_afresh(loop);
    }
    if (unlikely(self->loop != loop || !recorder_is_paused(self))) {
        return 0;
    }
    Py_INCREF(self);
    double began = loop->pause.began, woke = loop->pause.woke, now = loop->pause.resumed;
    Step *waking = &self->waking;
    bool is_harmless =
        now - woke >= SHORTEST_WAIT && now - woke < LONG_WAIT && !has_work(loop, now);
    if (unlikely(now - woke >= SLOW) && !is_harmless) { /* First, before its holder can move on. */
        samples_take_holder(self, waking, woke);
    }
    unsigned long switches = self->meter.mark.switches;
    Step *before = cut(self, began, false);
    self->meter.mark.switches = switches;
    meter_resume(&self->meter, began, woke, now, &waking->spent);
    settle(self, before);
    Py_CLEAR(self->running[0].task);
    if (unlikely(is_harmless)) {
        waking->spent = (Spent){0};
        woke = now;
    }
    if (likely(self->loop == loop)) {
        close_turn(self, began);
        account(self, woke, true);
        open_turn(self, woke, began);
        waking->start = woke;
        settle(self, waking);
    }
    self->looks_at_last_step = atomic_load_explicit(&self->looks, memory_order_relaxed);
    Py_DECREF(self);
    return 0;
}

const ObserverOps recorder_ops = {run_entry, run_eagerly, note_pause};

/* Runs */

void
recorder_begin(Recorder *self, PyObject *task)
{
    double now = platform_monotonic();
    self->attached_at = self->accounted_at = self->previous_turn_start = now;
    self->is_rough = !self->names_every_step && self->stall_seconds >= 4 * ALWAYS_TIMED;
    self->meter.mark.interval = self->is_rough ? ALWAYS_TIMED / 2 : SLOW / 4;
    meter_start(&self->meter, now);
    open_turn(self, now, now);
    if (self->depth == 0 &&
        task != NULL) { /* The rest of its step passes for the loop's own work. */
        Py_XSETREF(self->running[0].task, Py_NewRef(task));
        self->looks_at_last_step = self->looks - 1;
    }
}

Step
recorder_peek(Recorder *self)
{
    double now = platform_monotonic(), woke = self->loop->pause.woke;
    Step step = {0};
    if (!recorder_is_paused(self)) {
        step = self->running[self->depth];
        step.start = step.spent.length == 0 ? self->meter.since : step.start;
        meter_split(&self->meter, now, true, &step.spent);
    } else if (woke >= self->loop->pause.began) {
        step = self->waking;
        step.start = woke;
        meter_split_wait(&self->meter, woke, now, &step.spent);
    }
    if (step.weight == 0 && step.task != NULL) {
        step.work.site = sites_name_task(self->sites, step.task).site;
    }
    step.work.site = sites_better(self->sites, step.work.site, step.sampled_site);
    step.work.site = step.work.site == SITE_UNKNOWN ? SITE_LOOP : step.work.site;
    step.entry = NULL;
    Py_XINCREF(step.task);
    step.samples = step.samples == NULL ? NULL : PyDict_Copy(step.samples);
    return step;
}

void
recorder_end(Recorder *self)
{
    double now = platform_monotonic();
    if (recorder_is_paused(self)) { /* An exception has left the wait. */
        recorder_catch_up(self);
    } else {
        settle(self, cut(self, now, true));
    }
    Py_CLEAR(self->running[0].task);
    close_turn(self, now);
    meter_stop(&self->meter);
}
