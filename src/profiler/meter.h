/* Splits a thread's time among its causes.
 *
 * The time is cut into stretches, at the starts and ends of steps. A quick stretch counts as CPU,
 * for the price of one reading of the clock. For a slow one, the collector's callback and the
 * thread's CPU clock give two exact parts, and the watcher's looks divide the rest.
 *
 * All times are in seconds, on the clock of time.monotonic(). */
#pragma once

#include "cpython/threads.h"

#include <stdatomic.h>

/* In the order of CAUSES in _monitor/stalls.py. */
typedef enum {
    CAUSE_CPU,
    CAUSE_BLOCKING,
    CAUSE_COLLECTOR,
    CAUSE_GIL,
    CAUSE_STARVED, /* able to run, but the kernel gave it no CPU */
    CAUSES,
} Cause;

#define SLOW 1e-3

/* Taking a free GIL is quicker than this. */
#define SHORTEST_WAIT 2e-4

typedef struct {
    double length;
    double on[CAUSES];
    int generation; /* the oldest that was collected */
    Py_ssize_t freed;
} Spent;

/* What the watcher has seen of one stretch. A race with its end misplaces one look at most. */
typedef struct {
    _Atomic double start; /* says which */
    /* In microseconds. Here CAUSE_CPU includes CAUSE_STARVED. */
    _Atomic int64_t on[CAUSES], unsampled[CAUSES];
    PyThreadState *_Atomic holder; /* of the GIL, when the thread last waited for it */

    /* The watcher's own. */
    Cause cause;
    double looked_at, cpu, ran_at;
    unsigned long switches;
} Seen;

typedef struct {
    _Atomic double since; /* the start of this stretch */
    struct {
        double cpu;
        long sleeps;
        unsigned long switches;
        double busy_since; /* in quick stretches */
        double interval;   /* how much of that may pass: a mark takes two system calls */
    } mark;
    Spent collected; /* by this thread, in this stretch */
    _Atomic bool is_collecting;

    pid_t thread_id;
    clockid_t cpu_clock;
    PyThreadState *thread;
    Seen seen;
} Meter;

/* For gc.callbacks. */
PyObject *meter_note_collection(PyObject *module, PyObject *args);

bool meter_any_is_collecting(void);

/* These four are for the metered thread. */
void meter_start(Meter *meter, double now);
void meter_stop(Meter *meter);
void meter_mark(Meter *meter);

/* Begin a stretch after a pause, and add to `spent` the wait from `woke` until then. */
void meter_resume(Meter *meter, double began, double woke, double now, Spent *spent);

/* Add the stretch so far to `spent`. For any thread that has the GIL. */
void meter_split(const Meter *meter, double now, bool may_have_slept, Spent *spent);

/* As meter_split(), for the wait for the GIL at the end of a pause. */
void meter_split_wait(const Meter *meter, double woke, double now, Spent *spent);

/* For the watcher: note what the thread is doing in the stretch or wait that began at `start`. */
Cause meter_look(Meter *meter, double start, double now, Gil gil, const PyThreadState *sampler);

COLD void meter_cut_slowly(Meter *meter, double now, bool may_have_slept, Spent *spent);

/* End a stretch, add it to `spent`, and begin the next. */
static inline void
meter_cut(Meter *meter, double now, bool may_have_slept, Spent *spent)
{
    double length = now - atomic_load_explicit(&meter->since, memory_order_relaxed);
    if (unlikely(length >= SLOW || meter->collected.length > 0)) {
        meter_cut_slowly(meter, now, may_have_slept, spent);
    } else {
        spent->length += length;
        spent->on[CAUSE_CPU] += length;
        meter->mark.busy_since += length;
        if (unlikely(meter->mark.busy_since >= meter->mark.interval)) {
            meter_mark(meter);
        }
    }
    atomic_store_explicit(&meter->since, now, memory_order_relaxed);
}
