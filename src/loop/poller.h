/* Waiting for descriptors, over libev. No Python code runs inside libev.
 *
 * Changes are recorded here and reach libev just before it polls, once their descriptors have been
 * checked: libev aborts the process on a bad one. These functions take the loop's lock. */
#pragma once

#include "loop/ready.h"

typedef enum { SIDE_READ, SIDE_WRITE } Side;

typedef struct Poller Poller;

/* A timeout from here up sets no timer: libev returns about once a minute anyway. */
#define POLLER_FOREVER 3600.0

int poller_open(Loop *loop);

/* Drops every watch, which runs Python code. Fails while another thread waits in the poller. */
int poller_close(Loop *loop);

int poller_traverse(const Poller *poller, visitproc visit, void *arg);

/* Raise the OSError that asyncio's selector would for a descriptor that cannot be watched. */
int poller_check(Loop *loop, int fd);

/* Note that `fd` may be another open file than when it was last watched. It must have passed
 * poller_check() or come from the kernel. `file`, stolen and maybe NULL, is kept to recognise the
 * descriptor by: an object given to add_reader(), or a weak reference to a socket. */
int poller_introduce(Loop *loop, int fd, PyObject *file);

/* Whether `fd` was last introduced with this `file`, and no transport has claimed it. */
bool poller_knows(Loop *loop, int fd, PyObject *file);

/* The watched descriptor that was introduced with this `file`, or -1. */
int poller_find(Loop *loop, PyObject *file);

/* Queue a copy of `watch` (stolen) in each turn that finds `fd`, once introduced, ready.
 * `*replaced` receives the previous watch to release; its `job` is NULL if there was none. */
int poller_watch(Loop *loop, int fd, Side side, Entry watch, Entry *replaced);

/* Remove and return the watch, if its target is `target` or `target` is NULL. */
Entry poller_unwatch(Loop *loop, int fd, Side side, PyObject *target);

/* The job of the watch, or NULL. */
const Job *poller_job(Loop *loop, int fd, Side side);

/* Record which transport uses an introduced descriptor. The pointer is borrowed. */
void poller_claim(Loop *loop, int fd, PyObject *transport);
void poller_unclaim(Loop *loop, int fd, PyObject *transport);

/* A new reference to that transport, or NULL without an exception. */
PyObject *poller_owner(Loop *loop, int fd);

/* `fd` is about to be closed. libev leaves it in the kernel's set, and if a duplicate lives on, as
 * in a forked worker, its next event costs a rebuild of the whole set. After one, it is taken out.
 */
void poller_forget(Loop *loop, int fd);

/* End the wait, if there is one. The caller holds the lock. */
void poller_wake(Loop *loop);

/* Whether a poll would find nothing now. While polls mostly do find something, this just says no.
 */
bool poller_is_quiet(Loop *loop);

/* Just after a poll: a descriptor that turns readable when the next would end its wait. */
int poller_lend(Loop *loop);

/* Wait up to `timeout` seconds without the GIL, unless work is ready, and queue the watches of
 * ready descriptors in the kernel's order, readers first. */
int poller_poll(Loop *loop, double timeout);
