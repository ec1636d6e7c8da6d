/* The one answer to "is this still the original?".
 *
 * A fast path does in C what some Python names would do. aioev/_originals.py lists those names for
 * each path, and the path takes asyncio's own way while any of them is replaced. */
#pragma once

#include "cpython/state.h"

#include <stdatomic.h>

// clang-format off
#define FAST_PATHS(X)                                                                              \
    X(CALL_SOON) X(CALL_SOON_THREADSAFE) X(CALL_AT) X(CALL_LATER) X(NEW_HANDLE) X(NEW_TIMER)       \
    X(RUN_HANDLE) X(RUN_ONCE) X(RUN_FOREVER) X(TIME) X(CLOCK) X(GET_DEBUG) X(CREATE_FUTURE) X(CREATE_TASK)        \
    X(WATCH) X(STREAM_READER) X(EXTRA_INFO) X(RECEIVE) X(SEND) X(ACCEPT) X(CONNECT) X(PIPE)        \
    X(SENDFILE) X(TLS_RECORDS) X(LOOKUP) X(EXECUTOR) X(SOCKET_CALLS) X(START_TLS) X(WAKE)          \
    X(TRANSPORT) X(PIPE_TRANSPORT) X(SOCKET_SETUP) X(TLS_LAYER) X(NEW_SOCKET) X(CHILD) X(SENDFILE_HOOK)

/* Their names are in aioev/_accelerate/families.py, and are watched from the first accelerate(). */
#define ACCELERATED_PATHS(X)                                                                       \
    X(SLEEP) X(GATHER) X(TASK_GROUP) X(TIMEOUT) X(QUEUE) X(LOCK) X(SEMAPHORE) X(EVENT)

enum {
#define X(name) FAST_INDEX_##name,
    FAST_PATHS(X) ACCELERATED_PATHS(X)
#undef X
    FAST_PATH_COUNT
};

enum {
#define X(name) FAST_##name = 1ULL << FAST_INDEX_##name,
    FAST_PATHS(X) ACCELERATED_PATHS(X)
#undef X
};
// clang-format on

/* A set of those FAST_ bits. */
typedef uint64_t FastPaths;

/* For Python: patched("LOOKUP"); patched("EXECUTOR", loop) for patched_on(); watch_originals(). */
extern PyMethodDef patched_functions[];

int patched_init(void);

/* Look each name up. */
bool patched_look(FastPaths paths);

#if PYTHON_3_12
/* The paths with a name that has ever been replaced, as watchers report. */
extern _Atomic FastPaths patched_suspects;

static inline FastPaths
paths_in_doubt(FastPaths paths)
{
    return paths & atomic_load_explicit(&patched_suspects, memory_order_relaxed);
}
#else
/* Python 3.11 has no watchers. A guard is a word that any replacement would change (a class's or a
 * module's version, or a function's pointer to its code), with its value at the last look. */
typedef struct {
    const void *word;
    uint64_t value;
} Guard;

/* For each path, a list that ends with a NULL word. It is empty until a look finds no patch. */
extern Guard *patched_guards[FAST_PATH_COUNT];

static inline uint64_t
guard_read(const void *word)
{
    uint64_t value;
    memcpy(&value, word, sizeof value);
    return value;
}

static inline bool
guards_hold(const Guard *guard)
{
    if (unlikely(guard->word == NULL)) {
        return false;
    }
    do {
        if (unlikely(guard_read(guard->word) != guard->value)) {
            return false;
        }
    } while ((++guard)->word != NULL);
    return true;
}

static inline FastPaths
paths_in_doubt(FastPaths paths)
{
    for (; paths != 0 && guards_hold(patched_guards[__builtin_ctzll(paths)]); paths &= paths - 1) {
    }
    return paths;
}
#endif

/* Whether a name that these paths bypass is replaced on its class or module, or has had its code
 * swapped. Runs no Python code, and leaves a raised exception as it is. */
static inline bool
patched(FastPaths paths)
{
    paths = paths_in_doubt(paths);
    return unlikely(paths != 0) && patched_look(paths);
}

/* patched(), or whether `object` or its subclass overrides one of those methods; or -1.
 * May run Python code. */
int patched_on(PyObject *object, FastPaths paths);

/* For a caller that goes through an instance's attributes anyway: whether one of this name would
 * override something that these paths bypass. */
bool patched_by_attribute(PyObject *name, FastPaths paths);

/* What one loop overrides. A loop is asked too often for patched_on(), so it keeps track.
 * Any method in Python counts, even one of aioev's own Loop. */
typedef struct {
    /* Atomic, as other threads ask too. `on_class` is stored before the version it is true of. */
    _Atomic unsigned class_version;
    _Atomic FastPaths on_class, on_instance;
} Overrides;

void overrides_read_class(Overrides *overrides, PyTypeObject *type);

/* An attribute of the loop has been set or deleted. */
int overrides_note_attribute(Overrides *overrides, PyObject *loop, PyObject *name);

/* CPython changes a class's version tag whenever it, or a base, is patched. */
static inline FastPaths
overrides_of(Overrides *overrides, PyTypeObject *type)
{
    if (unlikely(type->tp_version_tag != overrides->class_version || type->tp_version_tag == 0)) {
        overrides_read_class(overrides, type);
    }
    return overrides->on_class | overrides->on_instance;
}
