/* add_reader(), add_writer() and their removal. */
#pragma once

#include "loop/loop.h"

extern PyMethodDef watch_methods[];

/* Raise asyncio's RuntimeError if an open transport uses `fd`. `file` names it in the message. */
int watch_check_no_transport(Loop *loop, int fd, PyObject *file);

/* poller_watch(), which also cancels and releases the watch that it replaces. */
int watch_set(Loop *loop, int fd, Side side, const Job *job, PyObject *target, PyObject *context);

/* poller_unwatch(), likewise. Returns whether there was a watch, or -1. */
int watch_remove(Loop *loop, int fd, Side side, PyObject *target);
