#include "loop/poller.h"

#include "loop/descriptors.h"
#include "support/platform.h"

#include <pthread.h>

static unsigned fork_count;

static void
count_fork(void)
{
    fork_count++;
}

static void
watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

void
poller_wake(Loop *loop)
{
    Poller *poller = loop->poller;
    if (poller != NULL && poller->needs_waking) {
        poller->needs_waking = false;
        platform_waker_signal(poller->waker.fd);
    }
}

static void
on_ready(struct ev_loop *ev, ev_io *io, int events)
{
    Poller *poller = ev_userdata(ev);
    Descriptor *descriptor = (Descriptor *)io;
    if (events & EV_ERROR) { /* The kernel has no room for it, and libev has stopped the watcher. */
        descriptor->polled = 0;
        note_change(poller, descriptor);
    }
    /* libev reports in reverse, so this stack ends up in the kernel's order. */
    if (descriptor->ready == 0) {
        descriptor->next_ready = poller->ready;
        poller->ready = descriptor;
    }
    descriptor->ready |= events & (EV_READ | EV_WRITE);
}

/* Unlike asyncio's selector, libev cannot be told to watch a closed descriptor. Such a watch
 * stays in the table, silent, until it is removed. */
static void
apply_change(Poller *poller, Descriptor *descriptor)
{
    uint8_t events = wanted_events(descriptor) | descriptor->lingering;
    if (events == descriptor->polled && !descriptor->reopened) {
        return;
    }
    int fd = descriptor->io.fd;
    ev_io_stop(poller->ev, &descriptor->io);
    descriptor->reopened = false;
    descriptor->polled = (events != 0 && platform_check_pollable(fd) == 0) ? events : 0;
    if (descriptor->polled != 0) {
        ev_io_init(&descriptor->io, on_ready, fd, events);
        ev_io_start(poller->ev, &descriptor->io);
    }
}

static void
on_woken(struct ev_loop *ev, ev_io *waker, int events)
{
    platform_waker_drain(waker->fd);
}

static void
on_timeout(struct ev_loop *ev, ev_timer *timer, int events)
{
}

/* libev is about to register every descriptor again: after a fork, or after an event from a file
 * that was closed while a duplicate lived. */
static void
on_rebuild(struct ev_loop *ev, ev_fork *watcher, int events)
{
    Poller *poller = ev_userdata(ev);
    poller->was_rebuilt = true;
    for (int fd = 0; fd < poller->capacity; fd++) {
        Descriptor *descriptor = poller->descriptors[fd];
        if (descriptor != NULL && descriptor->polled != 0) {
            descriptor->reopened = true;
            descriptor->lingering = 0;
            apply_change(poller, descriptor);
        }
    }
}

static void
before_wait(struct ev_loop *ev)
{
    Poller *poller = ev_userdata(ev);
    if (poller->needs_waking && unlikely(ev_pending_count(ev) > 0)) {
        poller_wake(poller->loop); /* libev would sleep first, and then report an EV_ERROR. */
    }
    poller->loop->pause.began = platform_monotonic();
    lock_release(&poller->loop->lock);
    poller->thread = PyEval_SaveThread();
}

static void
after_wait(struct ev_loop *ev)
{
    int wait_errno = errno; /* libev reads it next, and aborts on anything but EINTR */
    Poller *poller = ev_userdata(ev);
    poller->loop->pause.woke = platform_monotonic();
    PyEval_RestoreThread(poller->thread);
    poller->loop->pause.resumed = platform_monotonic();
    lock_acquire(&poller->loop->lock);
    poller->needs_waking = false;
    errno = wait_errno;
}

/* libev shows its descriptor only to a watcher that embeds the loop. */
static int
find_backend(struct ev_loop *ev)
{
    ev_embed watcher;
    ev_embed_init(&watcher, NULL, ev);
    ev_embed_start(ev, &watcher);
    int fd = watcher.io.fd;
    ev_embed_stop(ev, &watcher);
    return fd;
}

int
poller_open(Loop *loop)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_forks);
    Poller *poller = PyMem_Calloc(1, sizeof(Poller));
    if (poller == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    /* Our own descriptor in place of ev_async, which aborts when there is none to be had. */
    int waker = platform_waker_open();
    poller->ev = waker < 0 ? NULL : ev_loop_new(PLATFORM_EV_BACKEND | EVFLAG_NOENV);
    if (poller->ev == NULL) {
        PyErr_SetFromErrno(PyExc_OSError);
        if (waker >= 0) {
            close(waker);
        }
        PyMem_Free(poller);
        return -1;
    }
    poller->loop = loop;
    poller->backend = find_backend(poller->ev);
    poller->fork_count = fork_count;
    ev_set_userdata(poller->ev, poller);
    ev_io_init(&poller->waker, on_woken, waker, EV_READ);
    ev_io_start(poller->ev, &poller->waker);
    ev_init(&poller->timeout, on_timeout);
    ev_fork_init(&poller->rebuild, on_rebuild);
    ev_fork_start(poller->ev, &poller->rebuild);
    ev_set_loop_release_cb(poller->ev, before_wait, after_wait);
    loop->poller = poller;
    return 0;
}

int
poller_close(Loop *loop)
{
    lock_acquire(&loop->lock);
    Poller *poller = loop->poller;
    /* In a forked child, the thread that was polling is gone. */
    bool in_use = poller != NULL && poller->polling && poller->fork_count == fork_count;
    if (!in_use) {
        loop->poller = NULL;
        loop->watch_count = 0;
    }
    lock_release(&loop->lock);
    if (in_use) {
        PyErr_SetString(PyExc_RuntimeError, "Cannot close a running event loop");
        return -1;
    }
    if (poller == NULL) {
        return 0;
    }
    ev_loop_destroy(poller->ev);
    close(poller->waker.fd);
    descriptors_free(poller);
    PyMem_Free(poller);
    return 0;
}

int
poller_check(Loop *loop, int fd)
{
    int error = platform_check_pollable(fd) < 0 ? errno : 0;
    lock_acquire(&loop->lock);
    Poller *poller = loop->poller;
    if (error == 0 && poller != NULL && (fd == poller->waker.fd || fd == poller->backend)) {
        error = EINVAL; /* one of the loop's own */
    }
    lock_release(&loop->lock);
    if (error != 0) {
        errno = error;
        PyErr_SetFromErrno(PyExc_OSError);
        return -1;
    }
    return 0;
}

void
poller_forget(Loop *loop, int fd)
{
    lock_acquire(&loop->lock);
    Poller *poller = loop->poller;
    Descriptor *descriptor = descriptor_find(loop, fd);
    if (descriptor != NULL && unlikely(poller->has_duplicates) && wanted_events(descriptor) == 0 &&
        !poller->polling && poller->fork_count == fork_count) {
        platform_stop_polling(poller->backend, fd);
        descriptor->reopened = true;
    }
    lock_release(&loop->lock);
}

/* A child shares the parent's epoll set and waker until it has its own. */
static COLD int
separate_from_parent(Poller *poller)
{
    int waker = platform_waker_open();
    if (waker < 0) {
        return errno;
    }
    ev_io_stop(poller->ev, &poller->waker);
    close(poller->waker.fd);
    ev_io_set(&poller->waker, waker, EV_READ);
    ev_io_start(poller->ev, &poller->waker);
    ev_loop_fork(poller->ev);
    poller->fork_count = fork_count;
    return 0;
}

static void
run_libev(Poller *poller, double timeout)
{
    for (Descriptor *descriptor; (descriptor = poller->changed) != NULL;) {
        poller->changed = descriptor->next_changed;
        descriptor->changed = false;
        apply_change(poller, descriptor);
    }
    if (timeout <= 0) {
        ev_run(poller->ev, EVRUN_NOWAIT);
        poller->was_quiet = poller->ready == NULL;
        return;
    }
    Loop *loop = poller->loop;
    ready_trim(&loop->ready);
    if (timeout < POLLER_FOREVER) {
        ev_now_update(poller->ev);
        ev_timer_set(&poller->timeout, timeout, 0);
        ev_timer_start(poller->ev, &poller->timeout);
    }
    poller->needs_waking = true;
    loop->stats.idle_since = platform_monotonic();
    ev_run(poller->ev, EVRUN_ONCE);
    loop->stats.idle_time += platform_monotonic() - loop->stats.idle_since;
    loop->stats.idle_since = 0;
    ev_timer_stop(poller->ev, &poller->timeout);
}

/* Asking the kernel directly takes under half the time of a poll through libev. */
bool
poller_is_quiet(Loop *loop)
{
    lock_acquire(&loop->lock);
    Poller *poller = loop->poller;
    bool is_quiet = poller != NULL && poller->was_quiet && poller->changed == NULL &&
                    poller->fork_count == fork_count && !platform_has_events(poller->backend);
    lock_release(&loop->lock);
    return is_quiet;
}

int
poller_lend(Loop *loop)
{
    lock_acquire(&loop->lock);
    Poller *poller = loop->poller;
    if (poller != NULL) {
        poller->needs_waking = true;
    }
    int fd = poller == NULL ? -1 : poller->backend;
    lock_release(&loop->lock);
    return fd < 0 ? loop_raise_closed() : fd;
}

int
poller_poll(Loop *loop, double timeout)
{
    lock_acquire(&loop->lock);
    Poller *poller = loop->poller;
    if (unlikely(poller == NULL || poller->polling)) {
        lock_release(&loop->lock);
        if (poller == NULL) {
            return loop_raise_closed();
        }
        PyErr_SetString(PyExc_RuntimeError, "This event loop is already running");
        return -1;
    }
    bool has_forked = poller->fork_count != fork_count;
    int error = unlikely(has_forked) ? separate_from_parent(poller) : 0;
    if (error == 0) {
        poller->polling = true;
        run_libev(poller, loop->ready.length > 0 ? 0 : timeout);
        poller->polling = false;
        if (unlikely(poller->was_rebuilt)) {
            poller->was_rebuilt = false;
            poller->has_duplicates = !has_forked;
            poller->backend = find_backend(poller->ev);
        }
        error = descriptors_queue_ready(poller);
    }
    lock_release(&loop->lock);
    if (unlikely(error != 0)) {
        errno = error;
        error == ENOMEM ? PyErr_NoMemory() : PyErr_SetFromErrno(PyExc_OSError);
        return -1;
    }
    return 0;
}
