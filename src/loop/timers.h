/* The timer heap: earliest deadline first, equal deadlines in the order they were set.
 * It owns a reference to each handle in it. The caller holds the loop's lock. */
#pragma once

#include "loop/handle.h"

typedef struct {
    double deadline;
    uint64_t sequence;
    Handle *handle;
} Timer;

typedef struct {
    Timer *heap;
    size_t length;
    size_t capacity;
    uint64_t next_sequence;
} Timers;

/* Returns false, with no exception set, if there is no memory. */
bool timers_add(Timers *timers, Handle *handle);

/* The heap's reference passes to the caller. */
void timers_remove(Timers *timers, Handle *handle);
