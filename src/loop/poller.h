/* Waiting for descriptors. These functions take the loop's lock, and run no Python code.
 *
 * The kernel's set of descriptors is ours, and hears of each change at once, so that a refusal is
 * an exception where asyncio has one. libev would abort on it. libev puts the loop to sleep until
 * that set has news or a timer is due. */
#pragma once

#include "loop/ready.h"

typedef enum { SIDE_READ, SIDE_WRITE } Side;

typedef struct Poller Poller;

/* The longest wait, in seconds. */
#define POLLER_FOREVER 86400.0

int poller_open(Loop *loop);

/* Drops every watch, which does run Python code. Fails while another thread waits in the poller. */
int poller_close(Loop *loop);

int poller_traverse(const Poller *poller, visitproc visit, void *arg);

/* Queue `watch` in each turn that finds `fd` ready. Its `arg` is not passed on: it is the object
 * that poller_find() knows the descriptor by, or NULL. It is exchanged for the watch that it
 * replaces, whose `job` is NULL if there was none. After a failure it is still the caller's. */
int poller_watch(Loop *loop, int fd, Side side, Entry *watch);

/* Remove and return the watch, if its target is `target` or `target` is NULL. */
Entry poller_unwatch(Loop *loop, int fd, Side side, PyObject *target);

/* The job of the watch, or NULL. */
const Job *poller_job(Loop *loop, int fd, Side side);

/* The descriptor that has a watch for this object, or -1. */
int poller_find(Loop *loop, PyObject *file);

/* Make room to record a transport for `fd`, so that poller_claim() cannot fail. */
int poller_reserve(Loop *loop, int fd);

/* Record which transport uses a descriptor. The pointer is borrowed. */
void poller_claim(Loop *loop, int fd, PyObject *transport);
void poller_unclaim(Loop *loop, int fd, PyObject *transport);

/* A new reference to that transport, or NULL without an exception. */
PyObject *poller_owner(Loop *loop, int fd);

/* End the wait, if there is one. The caller holds the lock. */
void poller_wake(Loop *loop);

/* For platform_waker_signal(), which needs neither the lock nor the GIL; -1 if the loop is closed.
 * A forked child gets its own now. */
int poller_waker(Loop *loop);

/* For a wait elsewhere, just after a poll: a descriptor that turns readable when there is news. */
int poller_lend(Loop *loop);

/* Queue the watches of ready descriptors, in the kernel's order and readers first. If there is no
 * work, first wait up to `timeout` seconds for some. Only a wait lets go of the GIL. */
int poller_poll(Loop *loop, double timeout);
