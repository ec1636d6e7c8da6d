/* The timer heap: earliest deadline first, equal deadlines in the order they were set.
 * It owns a reference to each handle in it. The caller holds the loop's lock.
 *
 * Most timers are cancelled, oldest first, which would be the costliest way to empty a heap. So a
 * cancelled one leaves a gap, and the gaps are swept out when they outnumber the timers. */
#pragma once

#include "loop/handle.h"

typedef struct {
    int64_t deadline; /* as an integer with the same order */
    uint64_t sequence;
    Handle *handle; /* NULL for a gap */
} Timer;

typedef struct {
    Timer *heap;
    size_t length; /* gaps included; 0 if there are only gaps */
    size_t gaps;
    size_t capacity;
    uint64_t next_sequence;
} Timers;

/* Returns false, with no exception set, if there is no memory. */
bool timers_add(Timers *timers, Handle *handle);

/* The heap's reference passes to the caller. */
void timers_cancel(Timers *timers, Handle *handle);

/* No timer is due before this. The heap must not be empty. */
double timers_next(const Timers *timers);

/* Whether a timer is due before `limit`. If so, timers_pop() takes it, with the heap's reference.
 */
bool timers_has_due(Timers *timers, double limit);
Handle *timers_pop(Timers *timers);
