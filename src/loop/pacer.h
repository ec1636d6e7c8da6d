/* Pacing the cycle collector while loops run. */
#pragma once

#include "loop/loop.h"

int pacer_init(PyObject *module);

/* A loop starts or ends a run, in any thread. Runs may nest. Each pacer_enter() that returned 0 is
 * followed by one pacer_leave(), with no exception raised. */
int pacer_enter(void);
int pacer_leave(void);

/* The loop has nothing ready, and is about to poll for up to `timeout` seconds. Returns 1 if it has
 * run Python code, so that the loop must work out its timeout again; 0; or -1. */
int pacer_before_sleep(double timeout);
