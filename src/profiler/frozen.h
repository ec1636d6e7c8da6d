/* While one call to C keeps the GIL, as a runaway regular expression does, no Python code runs:
 * nothing can be logged, `aioev top` gets no answer, and no signal handler is called. */
#pragma once

#include "cpython/threads.h"

/* The sampler asks for the GIL several times as often, so its holder has refused. */
#define FROZEN 1.0

typedef struct {
    PyThreadState *holder;
    bool is_loops_own;
    double since, seconds;
    double stall_seconds; /* the monitor's threshold, or infinity */
} Freeze;

/* For the watcher: tell standard error once, and any client of `aioev top` who is waiting. */
void frozen_speak(const Freeze *freeze);

extern PyMethodDef frozen_functions[];
