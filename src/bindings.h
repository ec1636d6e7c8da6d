/* Names that programs rebind, and that asyncio would look up afresh for each call. */
#pragma once

#include "state.h"

#include <stdatomic.h>

typedef struct {
    PyObject **namespace, **name;
    PyObject *_Atomic unchanged; /* its value, for as long as a dict watcher vouches for it */
} Binding;

enum { BINDING_FUTURE, BINDING_TASK, BINDING_CLOCK, BINDING_COUNT };

extern Binding bindings[BINDING_COUNT];

void bindings_init(void);

/* Borrowed, or NULL. Without the GIL, a lookup would make the loops contend for the value's count.
 */
static inline PyObject *
binding_value(int which)
{
    Binding *binding = &bindings[which];
    PyObject *value = atomic_load_explicit(&binding->unchanged, memory_order_relaxed);
    return likely(value != NULL) ? value
                                 : PyDict_GetItemWithError(*binding->namespace, *binding->name);
}
