/* Records what holds a loop and why, for `aioev profile`, aioev.monitor() and `aioev top`.
 *
 *   recorder.c     the loop's observer: steps, turns and pauses
 *   meter.c        splits a slow step's time among its causes
 *   watcher.c      a thread without the GIL, which sees what a slow step is waiting for
 *   samples.c      the stacks of slow steps, and of threads that hold the GIL
 *   frozen.c       speaks for a process in which no Python code can run
 *   sites.c        names the work
 *   tally.c        lag and totals
 *
 * _monitor/recording.py drives them. */
#pragma once

#include "cpython/compat.h"

/* Add to the module what Python needs of all these. */
int recorder_init(PyObject *module);
