/* Work that a batching loop puts off until the turn ends: sending the small writes it has held. */
#pragma once

#include "loop/loop.h"

/* Methods of LoopCore. */
extern PyMethodDef deferred_methods[];

/* Whether work may be put off now: the loop batches, and one of its callbacks is running. */
static inline bool
deferred_is_allowed(const Loop *loop)
{
    return unlikely(loop->batches_writes) && loop->in_turn;
}

/* Run `job`, in `context` unless that is NULL, when the turn ends, however it ends. It runs sooner
 * between two callbacks once the oldest such job has waited a millisecond, and before a fork or a
 * nested run. Jobs run in order, and never inside this call. */
int deferred_add(Loop *loop, const Job *job, PyObject *target, PyObject *context);

int deferred_run_all(Loop *loop);

static inline int
deferred_run_any(Loop *loop)
{
    return unlikely(loop->deferred.length > 0) ? deferred_run_all(loop) : 0;
}

#define LONGEST_DEFERRAL 1e-3

static inline int
deferred_run_if_late(Loop *loop)
{
    return unlikely(loop->deferred.length > 0) &&
                   platform_monotonic() - loop->deferred_since > LONGEST_DEFERRAL
               ? deferred_run_all(loop)
               : 0;
}
