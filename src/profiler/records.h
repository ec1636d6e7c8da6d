/* The inside of a recorder, shared by its two files. */
#pragma once

#include "profiler/recorder.h"
#include "profiler/sites.h"

#include <stdatomic.h>

enum {
    MAX_NESTING = 32, /* of eager steps */
    MAX_STALLS = 100,
    BUCKET_BITS = 5, /* so lengths of turns that share a bucket are within 3% */
    BUCKETS = 64 << BUCKET_BITS,
};

#define SHORTEST_STALL 1e-3

/* All times are in seconds, on the clock of time.monotonic(). */
typedef struct {
    Work work;
    uint32_t sampled_site; /* the best that the sampler has seen on the stack */
    double start, waited;
    double held;       /* once it has ended; not counting `nested` */
    double nested;     /* in eager steps */
    PyObject *samples; /* the sampler's dict, or NULL */
} Step;

/* Unpacked by cli/trace.py. */
typedef struct {
    double start, duration;
    float waited;
    uint32_t site;
} Event;

/* It serves one thread, and never grows. Other threads use it inside its critical section. */
struct Recorder {
    Observer base;
    bool finished;
    int depth;
    Step running[MAX_NESTING];
    _Atomic double busy_since; /* the outermost step's start, or 0; read without the GIL */

    double run_start;
    uint64_t turn;
    double turn_start, turn_end, previous_turn_start;
    struct {
        uint64_t count;
        double total;
    } turns[BUCKETS];
    double longest_turn;

    int stall_count;
    Step stalls[MAX_STALLS]; /* longest first */

    Event *events; /* a ring of the latest */
    size_t event_capacity;
    uint64_t event_count;

    Sites *sites;
};

/* For these two, the caller holds the recorder's critical section. */
void recorder_open_turn(Recorder *self, uint64_t turn, double now);

/* End the steps from `depth` inwards. */
void recorder_leave(Recorder *self, int depth, uint32_t site_afterwards, double now);
