/* Running one entry of a queue. In each case -1 is an exception that leaves the loop. */
#pragma once

#include "loop/loop.h"

/* Run it in its context, and report its failure. */
int entry_run_plainly(Loop *loop, const Entry *entry);

/* Likewise, as debug mode or a replaced Handle._run() demands. Its contexts are no snapshots. */
int turn_run_entry(Loop *loop, const Entry *entry);

/* A Handle that does what the entry would, for Python code that expects one. */
PyObject *entry_as_handle(Loop *loop, const Entry *entry);

/* An entry for any kind of handle. The reference is borrowed. */
static inline Entry
entry_of_handle(PyObject *handle)
{
    bool is_ours = Py_TYPE(handle)->tp_dealloc == (destructor)handle_dealloc;
    return (Entry){.job = is_ours ? &handle_job : &stock_handle_job, .target = handle};
}
