/* The inside of the poller, shared by its two files. The caller holds the loop's lock. */
#pragma once

#include "loop/loop.h"

#include <ev.h>

typedef struct {
    Entry watches[2]; /* by Side */
    PyObject *owner;
    uint32_t generation; /* tells its events from those of an earlier file with this number */
    uint32_t armed;      /* the events that the kernel will report */
    bool is_in_set;
} Descriptor;

struct Poller {
    Loop *loop;
    int set, waker;
    unsigned fork_count;      /* as of when the set was made */
    Descriptor **descriptors; /* by number */
    int capacity;
    PlatformEvent *events;
    int most_events;
    size_t stale_events; /* since the set was made */
    struct ev_loop *ev;
    ev_io news;
    ev_timer alarm;
    bool has_traffic; /* the last wait did not end by its timeout */
    bool is_polling;
    bool needs_waking;
};

/* The waker's token, which no descriptor can have. */
#define WAKER_TOKEN UINT64_MAX

/* A forked child shares its parent's set and waker until poller_separate(). */
bool poller_is_inherited(const Poller *poller);

/* These return 0 or an errno. */
int poller_separate(Poller *poller);
int descriptors_queue_event(Poller *poller, const PlatformEvent *event);

/* Put every watched descriptor in a new set. One that has been closed stays silent. */
void descriptors_register_all(Poller *poller);

/* For a poller that nothing else can reach any more. Not under the lock. */
void descriptors_free(Poller *poller);

/* Raise the exception for one of those results, unless it is 0. Not under the lock. */
static inline int
raise_if_failed(int error)
{
    if (likely(error == 0)) {
        return 0;
    }
    errno = error;
    PyErr_SetFromErrno(PyExc_OSError);
    return -1;
}
