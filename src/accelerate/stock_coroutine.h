/* The inside of our coroutine, and the stock coroutine: what asyncio's function gives for the same
 * arguments. That takes over when C cannot go on, and answers tools that look for a frame. */
#pragma once

#include "accelerate/shortcut.h"
#include "cpython/coroutine_layout.h"

typedef enum { CREATED, RUNNING, SUSPENDED, CLOSED, DELEGATED } Progress;

typedef struct {
    PyObject_HEAD
    Shortcut *shortcut;
    PyObject *args[MAX_ARGUMENTS];
    PyObject *waiter;
    uint8_t nargs;
    bool finalized;
    bool is_iterator;   /* it was returned by __await__() */
    int8_t frame_state; /* see coroutine_layout.h */
    Progress progress;
    PyObject *timer;
    PyObject *stock; /* at work if DELEGATED, otherwise only to be looked at */
    PyObject *stop;  /* see returning.h; only if CLOSED */
    PyObject *weak_references;
} Coroutine;

static_assert(offsetof(Coroutine, frame_state) == FRAME_STATE_OFFSET, "as in a real coroutine");

/* A new stock coroutine that has not started. */
PyObject *stock_coroutine_new(Coroutine *self);

/* A coroutine that never started would warn as it goes. Keeps any raised exception. */
void stock_coroutine_discard(PyObject *stock);

/* Leave the whole call to a new stock coroutine. */
int stock_coroutine_take_over(Coroutine *self);

/* `__name__`, `cr_frame` and the like. */
extern PyGetSetDef stock_coroutine_getsets[];
PyObject *stock_coroutine_get_attribute(PyObject *self, void *name);
PyObject *stock_coroutine_repr(PyObject *self);

/* Stop working in C: for good, or in favour of `delegate`, which is stolen. */
static inline void
coroutine_retire(Coroutine *self, PyObject *delegate)
{
    PyObject *stock = self->stock;
    self->stock = delegate;
    self->progress = delegate == NULL ? CLOSED : DELEGATED;
    for (int i = 0; i < self->nargs; i++) {
        Py_CLEAR(self->args[i]);
    }
    Py_CLEAR(self->waiter);
    Py_CLEAR(self->timer);
    if (unlikely(stock != NULL)) {
        stock_coroutine_discard(stock);
    }
}
