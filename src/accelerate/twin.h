/* The inside of a shortcut's coroutine, and its twin: asyncio's coroutine for the same call.
 *
 * The twin takes over when C cannot go on. It also answers tools that look for a frame. */
#pragma once

#include "accelerate/shortcut.h"

typedef enum { CREATED, RUNNING, SUSPENDED, CLOSED, DELEGATED } Phase;

enum { NO_FRAME = PYTHON_3_15 ? 5 : 4 };

typedef struct {
    PyObject_HEAD
    Shortcut *shortcut;
    PyObject *args[MAX_ARGUMENTS];
    PyObject *waiter;
    uint8_t nargs;
    bool finalized;
    bool is_iterator; /* it was returned by __await__() */
    /* `python -m asyncio ps` reads any task's coroutine as a real one, and gives up on the whole
     * process if it finds nonsense. This is where a real one says that it has no frame. */
    int8_t frame_state;
    Phase phase;
    PyObject *timer;
    PyObject *twin; /* asyncio's coroutine: at work if DELEGATED, otherwise only to be looked at */
    PyObject *stop; /* see returning.h; only if CLOSED */
    PyObject *weak_references;
} Coroutine;

/* A new twin that has not started. */
PyObject *twin_new(Coroutine *self);

/* A coroutine that never started would warn as it goes. Keeps any raised exception. */
void twin_discard(PyObject *twin);

/* Leave the whole call to a new twin. */
int twin_take_over(Coroutine *self);

/* `__name__`, `cr_frame` and the like. */
extern PyGetSetDef twin_getsets[];
PyObject *twin_get_attribute(PyObject *self, void *name);
PyObject *twin_repr(PyObject *self);

/* Stop working in C: for good, or in favour of `delegate`, which is stolen. */
static inline void
coroutine_retire(Coroutine *self, PyObject *delegate)
{
    PyObject *twin = self->twin;
    self->twin = delegate;
    self->phase = delegate == NULL ? CLOSED : DELEGATED;
    for (int i = 0; i < self->nargs; i++) {
        Py_CLEAR(self->args[i]);
    }
    Py_CLEAR(self->waiter);
    Py_CLEAR(self->timer);
    if (unlikely(twin != NULL)) {
        twin_discard(twin);
    }
}
