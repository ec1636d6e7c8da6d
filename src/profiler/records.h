/* The inside of a recorder, shared by the profiler's files. */
#pragma once

#include "loop/loop.h"
#include "profiler/sites.h"
#include "profiler/suspensions.h"
#include "profiler/tally.h"

enum { MAX_NESTING = 32, MAX_TALLIES = 2 };

/* A rough recorder times a sample of the steps, and all that are as long as this. */
#define ALWAYS_TIMED 0.01

/* A callback, or a task's run from one suspension to the next. */
typedef struct {
    const Entry *entry; /* NULL unless it came from the ready queue */
    PyObject *task;     /* may be NULL */
    Work work;          /* may be named only once it proves slow */
    uint32_t weight;    /* how many quick steps it stands for in the totals; 0 if it is unnamed */
    double start, waited;
    PyObject *samples; /* see samples.h; may be NULL */
    Spent spent;       /* up to the current stretch, and without the steps inside it */

    uint32_t sampled_site; /* the best name in the samples */
    double importing;      /* how much of them was inside an import */
} Step;

typedef struct {
    double start, duration;
    float waited;
    uint32_t site;
} Event;

#define EVENT_FORMAT "ddfI" /* for the struct module */

/* It serves one thread. Others use it with the world stopped, except the watcher. What every step
 * touches comes first, to share cache lines. */
typedef struct Recorder {
    Observer base;
    bool names_every_step; /* the profiler does; the monitor names a sample, and the slow ones */
    bool is_inherited;     /* by a forked child, which must have its own */
    bool is_rough;         /* see is_worth_timing() */
    int depth;
    Loop *loop; /* NULL unless it is attached */
    uint64_t turn;
    _Atomic uint32_t looks; /* the watcher's */
    uint32_t looks_at_last_step;
    long tick_at_last_step;
    Suspensions suspensions;
    struct {
        uint32_t countdown, weight, period, random;
        double last_at;
    } naming;
    Meter meter;
    Step running[MAX_NESTING]; /* the first is the loop's own work between steps */
    Step waking;               /* the wait for the GIL at the end of a pause */

    _Atomic double stall_seconds; /* the monitor's threshold, or infinity */
    Tally *tallies[MAX_TALLIES];  /* the first decides on start-up */
    int tally_count;
    double attached_at, accounted_at;

    double turn_start;    /* 0 between turns */
    double turn_earliest; /* how far back a late timer may move that */
    double previous_turn_start;
    bool turn_is_startup;

    struct {
        struct Recorder *next;
        int waker;
        double probed_pause, sampled_at, interrupted_stretch;
    } watch;

    PyObject *stalls;  /* a list of those that Python has not taken yet */
    PyObject *holders; /* see samples.h */
    PyObject *threads; /* threading's Thread objects, by identifier */

    Event *events; /* a ring of the latest */
    size_t event_capacity;
    uint64_t event_count;

    Sites *sites;
} Recorder;

extern const ObserverOps recorder_ops;

static inline bool
recorder_is_paused(const Recorder *self)
{
    return self->loop->pause.began > self->meter.since;
}

/* Start and stop counting time. `task`, which may be NULL, is running already. */
void recorder_begin(Recorder *self, PyObject *task);
void recorder_end(Recorder *self);

/* Bring the tallies up to date if the loop is in a pause. */
void recorder_catch_up(Recorder *self);

/* What Python gets of a stall: see read_stall() in _monitor/stalls.py. */
PyObject *recorder_describe_stall(Recorder *self, const Step *step);

/* The step or wait that is under way, with a reference of its own to its task and samples. Its
 * length is 0 if the loop is idle. */
Step recorder_peek(Recorder *self);

void step_release(const Step *step);
