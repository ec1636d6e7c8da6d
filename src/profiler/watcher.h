/* The watcher is a thread that never takes the GIL, so it can see who has it and who waits. It
 * looks at each attached recorder's thread every few milliseconds, and calls the sampler, a Python
 * thread, when a step is slow enough for its stack to matter. */
#pragma once

#include "profiler/records.h"

extern PyMethodDef watcher_functions[];

/* The watcher keeps a reference in between. */
void watcher_add(Recorder *recorder);
void watcher_remove(Recorder *recorder);

void watcher_call_sampler(void);
