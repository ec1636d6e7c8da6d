/* One turn of the loop: poll, collect due timers, run what is ready. */
#pragma once

#include "loop/loop.h"

extern PyMethodDef turn_methods[];

/* Run one entry in its context and report its failure. -1 is an exception that leaves the loop. */
int turn_run_entry(Loop *loop, const Entry *entry);

/* Run `job` when this turn ends. Only while `loop->in_turn`. False if there is no memory. */
bool turn_push_at_end(Loop *loop, const Job *job, PyObject *target);
