/* The stacks of a slow step, and of the threads that kept the GIL from it.
 *
 * A step's samples are a dict from (cause, thread, stack) to seconds. A stack is a tuple of
 * (function, file, line, is the user's), innermost first. `thread` names the GIL's holder, or is
 * None for the loop's own stack. A recorder's holders are a dict from the holder's line, in the
 * same form, to (seconds, thread).
 *
 * These functions never raise, and run no Python code. */
#pragma once

#include "profiler/records.h"

/* Sample whatever the watcher has seen since the last time. The world must be stopped. */
void samples_take(Recorder *self);

/* For the loop's thread, which may get the GIL before the sampler does. `start` is that of the
 * stretch or wait that has just ended. */
COLD void samples_take_holder(Recorder *self, Step *step, double start);
