/* When each pending task last ran. Tasks have no room for that, and a dict would cost a step more
 * than all else that the monitor does.
 *
 * Tasks are known by address alone. One that is destroyed while pending leaves its place taken
 * until another has its address. */
#pragma once

#include "cpython/compat.h"

typedef struct {
    const PyObject *task; /* NULL for a free place */
    double since;
} Suspension;

/* Starts zeroed. */
typedef struct {
    Suspension *places;
    size_t capacity; /* zero or a power of two */
    size_t count;
} Suspensions;

/* Does nothing if there is no memory. */
void suspensions_set(Suspensions *table, const PyObject *task, double since);

/* 0 if it is not there. */
double suspensions_get(const Suspensions *table, const PyObject *task);

void suspensions_remove(Suspensions *table, const PyObject *task);
void suspensions_free(Suspensions *table);
