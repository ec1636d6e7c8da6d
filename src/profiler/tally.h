/* Tally: the totals of a loop or of a thread's loops, and the lengths of their turns, which give
 * the lag. One recorder at a time writes to it. */
#pragma once

#include "profiler/meter.h"

enum {
    BUCKET_BITS = 5,             /* so turns that share a bucket are within 3% */
    BUCKETS = 28 << BUCKET_BITS, /* of microseconds, up to an hour */
};

typedef struct {
    double seconds; /* of running, busy or not */
    double longest;
    struct {
        uint64_t count;
        double total;
    } buckets[BUCKETS];
} Turns;

typedef struct {
    PyObject_HEAD
    double idle;
    double lost[CAUSES]; /* in slow stretches and in collections */
    uint64_t stalls;
    double stall_time;
    bool has_listened;
    double startup_end; /* 0 if there was no start-up */
    Turns steady, startup;
} Tally;

extern PyTypeObject *TallyType;

int tally_init_type(void);
void tally_add_turn(Tally *tally, double length);

/* All the turns so far were start-up. */
void tally_end_startup(Tally *tally, double now);
