/* What the extension keeps for the life of the process.
 *
 * There is one copy, filled at import and never freed. Stock futures and tasks have no room for a
 * pointer to module state, and objects that outlive their module at exit still need it. So only
 * one interpreter in a process may import aioev. */
#pragma once

#include "cpython/compat.h"
#include "cpython/names.h"

typedef struct {
#define X(field, module, attribute) PyObject *field;
    IMPORTED_NAMES(X)
#undef X
    struct {
#define X(name) PyObject *name;
        INTERNED_NAMES(X) // NOLINT(bugprone-reserved-identifier): Python's own names
#undef X
        PyObject *default_;
    } str;
    PyObject *context_keyword; /* the keyword names ("context",) */
    PyObject *loop_keyword;

    PyTypeObject *LoopCore;
    PyTypeObject *Handle, *TimerHandle, *ThreadSafeHandle;
    PyTypeObject *Future, *Task; /* the stock classes if the layout check failed */
} State;

extern State state;

#define STR(name) (state.str.name)

int state_init(void);

/* Make the import fall back on stock asyncio, because of `what`. Always returns NULL. */
PyObject *raise_unexpected_python(const char *what);

/* Have the first loop warn that `what` is left to slower code. */
int note_surprise(const char *what);

/* `module.attribute`, or the module itself for a NULL attribute. */
PyObject *import_name(const char *module, const char *attribute);
