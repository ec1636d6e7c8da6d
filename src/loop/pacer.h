/* Skipping futile collections of the older generations while loops run.
 *
 * The objects of requests in flight outlive a young collection and a middle one, and die by
 * reference counting soon after. CPython still counts them as long-lived, so it goes on to run full
 * collections of a heap that has not grown. The pacer holds middle collections back, by raising the
 * second threshold, for as long as that is harmless. Young collections are left alone, and are its
 * check points: it is one of `gc.callbacks`. docs/architecture.md gives the rules. */
#pragma once

#include "cpython/compat.h"

int pacer_init(PyObject *module);

/* A loop starts or ends a run, in any thread. Runs may nest. Each pacer_enter() that returned 0 is
 * followed by one pacer_leave(), with no exception raised. */
int pacer_enter(void);
int pacer_leave(void);

/* Runs a collection that has waited long enough, or shortens the timeout to when it will have.
 * Otherwise it would wait for good in a program that has stopped allocating. */
int pacer_before_poll(double *timeout);
