/* The inside of the poller, shared by its two files. The caller holds the loop's lock. */
#pragma once

#include "loop/loop.h"

#include <ev.h>

typedef struct Descriptor {
    ev_io io; /* first, so that libev's pointer is ours */
    Entry watches[2];
    PyObject *file;
    PyObject *owner;
    struct Descriptor *next_changed;
    struct Descriptor *next_ready;
    uint8_t polled;    /* the events that libev is asked for */
    uint8_t lingering; /* events to keep asking for although nobody waits */
    uint8_t ready;
    bool changed;
    bool reopened;
} Descriptor;

struct Poller {
    struct ev_loop *ev;
    Loop *loop;
    ev_io waker;
    ev_timer timeout;
    ev_fork rebuild;
    Descriptor **descriptors; /* by number; each has a fixed address, as libev demands */
    int capacity;
    Descriptor *changed; /* oldest first, which is the order that the kernel then reports in */
    Descriptor *last_changed;
    Descriptor *ready;
    PyThreadState *thread;
    unsigned fork_count;
    int backend;         /* libev's own descriptor */
    bool has_duplicates; /* a file that was closed while a duplicate lived has cost a rebuild */
    bool was_rebuilt;
    bool was_quiet; /* the last poll that did not wait found nothing */
    bool polling;
    bool needs_waking;
};

static inline Descriptor *
descriptor_find(Loop *loop, int fd)
{
    Poller *poller = loop->poller;
    return (poller != NULL && fd >= 0 && fd < poller->capacity) ? poller->descriptors[fd] : NULL;
}

static inline uint8_t
wanted_events(const Descriptor *descriptor)
{
    return (descriptor->watches[SIDE_READ].job != NULL ? EV_READ : 0) |
           (descriptor->watches[SIDE_WRITE].job != NULL ? EV_WRITE : 0);
}

static inline void
note_change(Poller *poller, Descriptor *descriptor)
{
    if (!descriptor->changed) {
        descriptor->changed = true;
        descriptor->next_changed = NULL;
        *(poller->changed ? &poller->last_changed->next_changed : &poller->changed) = descriptor;
        poller->last_changed = descriptor;
    }
    poller_wake(poller->loop); /* As in asyncio, another thread's change counts at once. */
}

/* Queue the watches of the descriptors that the last poll found ready. Returns 0 or an errno. */
int descriptors_queue_ready(Poller *poller);

/* For a poller that nothing else can reach any more. Not under the lock. */
void descriptors_free(Poller *poller);
