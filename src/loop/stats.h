/* What Loop.stats() reports. Any thread may read it. */
#pragma once

#include "support/platform.h"

/* Guarded by the loop's lock. */
typedef struct {
    double total;
    double since; /* 0 while it is stopped */
} Stopwatch;

/* Only the loop's thread writes the counts, through shared_add(). */
typedef struct {
    uint64_t turns, entries_run, task_steps, bytes_read, bytes_written;
    Stopwatch running, idle;
} Stats;

static inline double
stopwatch_read(const Stopwatch *watch)
{
    return watch->total + (watch->since == 0 ? 0 : platform_monotonic() - watch->since);
}

static inline void
stopwatch_start(Stopwatch *watch)
{
    watch->since = platform_monotonic();
}

static inline void
stopwatch_stop(Stopwatch *watch)
{
    *watch = (Stopwatch){stopwatch_read(watch), 0};
}
