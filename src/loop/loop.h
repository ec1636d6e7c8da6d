/* LoopCore, the C base of aioev.Loop: its state, and the checks that guard every fast path. */
#pragma once

#include "cpython/patched.h"
#include "loop/observer.h"
#include "loop/poller.h"
#include "loop/stats.h"
#include "loop/timers.h"
#include "support/platform.h"

enum { MOST_SPARE_SCRATCH = 3 };

/* See gil.c. */
typedef struct {
    int turns_left, stride;
    double latest, not_before;
} Offers;

struct Loop {
    PyObject_HEAD
    Lock lock; /* for the queues, the timers and the poller */
    bool open;
    bool debug;
    bool stopping;
    bool in_turn;          /* a callback is running */
    bool may_be_nested;    /* this turn may be inside another's callback */
    bool starting_forever; /* the next _run_once() is run_forever()'s first */
    bool has_lent_timers;  /* some may be in the Python list `_scheduled` */
    bool has_greenlets;
    bool batches_writes;
    Overrides overrides;
    ReadyQueue ready;
    ReadyQueue deferred; /* see deferred.h */
    double deferred_since;
    Timers timers;
    Poller *poller;
    size_t watch_count; /* descriptors that someone waits for */
    Observer *observer; /* may be NULL */
    Pause pause;        /* kept only for an observer */
    Offers offers;
    Stats stats;
    PyObject *thread_id; /* NULL when not running */
    PyObject *current_handle;
    PyObject *task_factory;
    char *spare_scratch[MOST_SPARE_SCRATCH]; /* see scratch.h */
    int spare_scratch_count;
};

extern PyMethodDef loop_methods[];

/* The type, to which the module adds every file's methods. */
int loop_init_type(void);

int loop_setattro(PyObject *self, PyObject *name, PyObject *value);

/* Whether any of these fast paths must give way: to a patch, or to an override on this loop. */
static inline bool
loop_gives_way(Loop *loop, FastPaths paths)
{
    return unlikely(overrides_of(&loop->overrides, Py_TYPE(loop)) & paths) || patched(paths);
}

/* Whether work may go straight to the ready queue, without a Handle or a call to call_soon(). */
static inline bool
loop_is_plain(Loop *loop)
{
    return likely(loop->open && !loop->debug &&
                  !loop_gives_way(loop, FAST_CALL_SOON | FAST_NEW_HANDLE | FAST_GET_DEBUG));
}

/* Any event loop, or NULL: as a Loop if it is a plain one of ours, otherwise NULL. */
static inline Loop *
as_plain_loop(PyObject *object)
{
    bool is_ours = object != NULL && Py_TYPE(object)->tp_setattro == loop_setattro;
    return (likely(is_ours) && loop_is_plain((Loop *)object)) ? (Loop *)object : NULL;
}

/* Always returns -1. */
int loop_raise_closed(void);

static inline int
loop_check_open(Loop *loop)
{
    return likely(shared_load(loop->open)) ? 0 : loop_raise_closed();
}

/* ready_append() on the ready queue. The caller holds the lock. */
static inline Entry *
loop_append(Loop *loop)
{
    Entry *entry = ready_append(&loop->ready);
    if (likely(entry != NULL)) {
        bool is_timed = unlikely(loop->observer != NULL) && loop->observer->times_queue;
        entry->queued_at = is_timed ? platform_monotonic() : 0;
    }
    return entry;
}

/* Queue a job for the next turn. The references are borrowed. */
static inline int
loop_push(Loop *loop, const Job *job, PyObject *target, PyObject *arg, PyObject *context)
{
    lock_acquire(&loop->lock);
    Entry *entry = loop_append(loop);
    if (likely(entry != NULL)) {
        entry_fill(entry, job, target, arg, context);
    }
    lock_release(&loop->lock);
    if (unlikely(entry == NULL)) {
        PyErr_NoMemory();
        return -1;
    }
    return 0;
}

/* Take the oldest entry of one of the loop's queues, if it has any. */
static inline bool
loop_pop(Loop *loop, ReadyQueue *queue, Entry *entry)
{
    lock_acquire(&loop->lock);
    bool found = ready_pop(queue, entry);
    lock_release(&loop->lock);
    return found;
}

static inline void
loop_start_stopwatch(Loop *loop, Stopwatch *watch)
{
    lock_acquire(&loop->lock);
    stopwatch_start(watch);
    lock_release(&loop->lock);
}

static inline void
loop_stop_stopwatch(Loop *loop, Stopwatch *watch)
{
    lock_acquire(&loop->lock);
    stopwatch_stop(watch);
    lock_release(&loop->lock);
}

/* `loop.time()`, overridden or not. */
int loop_time(Loop *loop, double *now);
