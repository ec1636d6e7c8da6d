/* The ready queue: a ring of work to run, in order. The caller holds the loop's lock. */
#pragma once

#include "cpython/state.h"

typedef struct Loop Loop;

/* What an entry's `target` is. */
typedef enum {
    JOB_HANDLE,       /* a Handle of ours */
    JOB_STOCK_HANDLE, /* any object with _run() */
    JOB_TASK,         /* a Task; `arg` is the future it waited for, an exception or NULL */
    JOB_CALLBACK,     /* a callable; `arg` is its argument, if it has one */
    JOB_TRANSPORT,    /* a Transport */
    JOB_INTERNAL,
} JobKind;

typedef struct {
    /* Returns -1 with an exception for the loop to report or to let out. */
    int (*run)(Loop *loop, PyObject *target, PyObject *arg);
    JobKind kind;
    const char *name; /* for a transport, the protocol method that the job leads to */
    bool once;        /* as a descriptor's watch, it is removed as it fires */
} Job;

/* Owns its references. */
typedef struct {
    const Job *job;
    PyObject *target;
    PyObject *arg;     /* may be NULL */
    PyObject *context; /* entered around the job; may be a snapshot or NULL */
    double queued_at;  /* only for an observer; otherwise 0 */
} Entry;

typedef struct {
    Entry *entries;
    size_t capacity; /* zero or a power of two */
    size_t head;
    size_t length;
} ReadyQueue;

static inline Entry
entry_new(const Job *job, PyObject *target, PyObject *arg, PyObject *context)
{
    return (Entry){job, Py_NewRef(target), Py_XNewRef(arg), Py_XNewRef(context), 0};
}

/* Fill a place in a queue, leaving its time of arrival. */
static inline void
entry_fill(Entry *entry, const Job *job, PyObject *target, PyObject *arg, PyObject *context)
{
    entry->job = job;
    entry->target = Py_NewRef(target);
    entry->arg = Py_XNewRef(arg);
    entry->context = Py_XNewRef(context);
}

/* May run Python code, so never under the lock. */
static inline void
entry_release(const Entry *entry)
{
    Py_XDECREF(entry->target);
    Py_XDECREF(entry->arg);
    Py_XDECREF(entry->context);
}

int entry_traverse(const Entry *entry, visitproc visit, void *arg);

/* A queue grows while it has this much room left, so that one failure to do so loses no work. */
enum { READY_SPARE = 16 };

/* Returns false, with no exception set, if there is no memory and no room. */
bool ready_grow(ReadyQueue *queue);

static inline Entry *
ready_at(const ReadyQueue *queue, size_t index)
{
    return &queue->entries[(queue->head + index) & (queue->capacity - 1)];
}

/* The place for one more entry, which the caller must fill; NULL if there is no memory. */
static inline Entry *
ready_append(ReadyQueue *queue)
{
    if (unlikely(queue->length + READY_SPARE >= queue->capacity) && !ready_grow(queue)) {
        return NULL;
    }
    shared_store(queue->length, queue->length + 1);
    return ready_at(queue, queue->length - 1);
}

/* Likewise, before all the others. */
static inline Entry *
ready_prepend(ReadyQueue *queue)
{
    if (ready_append(queue) == NULL) {
        return NULL;
    }
    queue->head = (queue->head - 1) & (queue->capacity - 1);
    return ready_at(queue, 0);
}

/* The entry that was added last, or NULL. */
static inline Entry *
ready_newest(ReadyQueue *queue)
{
    return queue->length == 0 ? NULL : ready_at(queue, queue->length - 1);
}

enum { READY_LONG = 256, READY_LOOKAHEAD = 4, CACHE_LINE = 64 };

static inline bool
ready_pop(ReadyQueue *queue, Entry *entry)
{
    if (queue->length == 0) {
        return false;
    }
    *entry = queue->entries[queue->head];
    queue->head = (queue->head + 1) & (queue->capacity - 1);
    shared_store(queue->length, queue->length - 1);
    assert(entry->job != NULL && entry->target != NULL);
    if (queue->length > READY_LONG) { /* Its targets have mostly left the cache. */
        const char *soon = (char *)ready_at(queue, READY_LOOKAHEAD)->target;
        for (size_t line = 0; line < 3; line++) {
            __builtin_prefetch(soon + (line * CACHE_LINE));
        }
    }
    return true;
}

/* Give back the memory of a burst, if the queue is empty. */
void ready_trim(ReadyQueue *queue);

/* Release a queue that nothing else can reach any more. Not under the lock. */
void ready_free(ReadyQueue *queue);

int ready_traverse(const ReadyQueue *queue, visitproc visit, void *arg);
