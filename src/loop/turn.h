/* One turn of the loop: poll, collect due timers, run what is ready. */
#pragma once

#include "loop/loop.h"

extern PyMethodDef turn_methods[];

/* Run one entry in its context and report its failure. -1 is an exception that leaves the loop. */
int turn_run_entry(Loop *loop, const Entry *entry);

/* Empty one of the loop's own queues, whose entries are neither counted nor timed. */
int turn_run_queue(Loop *loop, ReadyQueue *queue);
