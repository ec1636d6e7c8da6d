/* What the profiler sees of other threads: who has the GIL, and where a thread is.
 *
 * The GIL and frames are private structs. threads_init() checks our mirrors of them; where one does
 * not fit, the GIL is never seen to be held, or thread_peek() finds no frame. */
#pragma once

#include "cpython/compat.h"

/* Call it from Python code, with the GIL. Returns -1 with an exception. */
int threads_init(void);

typedef struct {
    PyThreadState *holder;  /* NULL if nobody. It may have ended: see thread_exists(). */
    unsigned long switches; /* times that it has gone to another thread */
    double interval;        /* a waiter wakes this often to ask for it */
} Gil;

/* These four need no GIL. */
bool gil_is_hidden(void); /* there is one, but it was not found */
Gil gil_read(void);
bool gil_contains(uintptr_t address);

typedef struct {
    PyCodeObject *code; /* borrowed */
    int line;
} Position;

/* The innermost frames of a thread that has long been inside one call to C. */
int thread_peek(PyThreadState *thread, Position *positions, int most);

/* The offset in its bytecode of a suspended coroutine or generator, or -1 until generator_learn()
 * has found how to read it. Asking for its frame would give each task one more object to keep. */
int generator_offset(PyObject *generator);
void generator_learn(PyObject *generator, PyFrameObject *frame);

/* Between these two no other thread runs, nor the collector, so long as the caller runs no Python
 * code. Pass on what the first returns. */
int world_stop(void);
void world_start(int stopped);

/* Whether those two are holding threads up on a lock, as they do only without the GIL. */
bool world_is_stopped(void);

/* The world must be stopped. */
bool thread_exists(const PyThreadState *thread);
