/* The hook through which the profiler and the monitor see a loop. Without an observer, a loop reads
 * no clock for them. */
#pragma once

#include "loop/ready.h"

typedef struct Observer Observer;

typedef struct {
    /* In place of turn_run_entry(), which it must call. */
    int (*run_entry)(Loop *loop, const Entry *entry);
    /* In place of `step(task)`, an eager task's first step inside the current one. */
    int (*run_eagerly)(Loop *loop, PyObject *task, int (*step)(PyObject *task));
    /* The loop has the GIL back, and `loop->pause` is complete. May be NULL. */
    int (*note_pause)(Loop *loop);
} ObserverOps;

/* The start of a Python object, of which the loop owns a reference. */
struct Observer {
    PyObject_HEAD
    const ObserverOps *ops;
    bool times_queue; /* it wants each entry's `queued_at` */
};

/* The latest time that the loop let go of the GIL, to poll or for another thread's sake, on the
 * clock of time.monotonic(). Each is set as it happens, and may be read without the GIL. */
typedef struct {
    _Atomic double began;
    _Atomic double woke;    /* from here on it waits only for the GIL */
    _Atomic double resumed; /* it has it */
    bool is_timed;          /* there was an observer when it began */
} Pause;
