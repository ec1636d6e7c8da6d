/* LoopCore, the C base of aioev.Loop: its state, and the checks that guard every fast path. */
#pragma once

#include "loop/poller.h"
#include "loop/timers.h"
#include "platform.h"

typedef struct Recorder Recorder;

/* The loop's methods that its C code would otherwise bypass. */
enum {
    OVERRIDES_CALL_SOON = 1 << 0,
    OVERRIDES_GET_DEBUG = 1 << 1,
    OVERRIDES_CALL_AT = 1 << 2,
    OVERRIDES_CALL_LATER = 1 << 3,
    OVERRIDES_TIME = 1 << 4,
    OVERRIDES_CREATE_FUTURE = 1 << 5,
    OVERRIDES_CREATE_TASK = 1 << 6,
    OVERRIDES_RUN_ONCE = 1 << 7,
};

typedef struct {
    uint64_t turns;
    uint64_t entries_run;
    uint64_t task_steps;
    uint64_t bytes_read;
    uint64_t bytes_written;
    double running_time; /* of finished runs */
    double idle_time;    /* of finished waits */
    double running_since;
    double idle_since;
} Stats;

struct Loop {
    PyObject_HEAD
    Lock lock; /* for the queues, the timers and the poller */
    bool open;
    bool debug;
    bool stopping;
    bool in_turn;
    bool starting_forever;
    bool create_task_is_wrapped; /* asyncio's own, by a tracer */
    uint8_t class_overrides;     /* as of `class_version` */
    uint8_t instance_overrides;
    unsigned class_version;
    ReadyQueue ready;
    ReadyQueue immediate;  /* runs between the poll and the ready queue */
    ReadyQueue after_turn; /* runs when the turn ends, however it ends */
    Timers timers;
    Poller *poller;
    size_t watch_count; /* descriptors that someone waits for */
    Recorder *recorder; /* NULL unless profiling */
    Stats stats;
    PyObject *thread_id; /* NULL when not running */
    PyObject *current_handle;
    PyObject *task_factory;
    PyObject *outside_wait; /* outside_wait(fd, timeout) waits in place of the poller; or NULL */
    char *scratch;          /* see io/transport.h */
};

extern PyMethodDef loop_methods[];

/* The type, to which the module adds every file's methods. */
int loop_init_type(void);

int loop_setattro(PyObject *self, PyObject *name, PyObject *value);
void loop_find_class_overrides(Loop *loop);

static inline unsigned
loop_overrides(Loop *loop)
{
    unsigned version = Py_TYPE(loop)->tp_version_tag;
    if (unlikely(version != loop->class_version || version == 0)) {
        loop_find_class_overrides(loop);
    }
    return loop->class_overrides | loop->instance_overrides;
}

/* Whether work may go straight to the ready queue, without a Handle or a call to call_soon(). */
static inline bool
loop_is_plain(Loop *loop)
{
    return likely(loop->open && !loop->debug &&
                  !(loop_overrides(loop) & (OVERRIDES_CALL_SOON | OVERRIDES_GET_DEBUG)));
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
    return likely(loop->open) ? 0 : loop_raise_closed();
}

/* ready_append() on the ready queue. The caller holds the lock. */
static inline Entry *
loop_append(Loop *loop)
{
    Entry *entry = ready_append(&loop->ready);
    if (likely(entry != NULL)) {
        entry->queued_at = unlikely(loop->recorder != NULL) ? platform_monotonic() : 0;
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

/* `loop.time()`, overridden or not. */
int loop_time(Loop *loop, double *now);
