#include "loop/poller.h"

#include "loop/loop.h"
#include "platform.h"

#include <ev.h>
#include <pthread.h>

typedef struct Descriptor {
    ev_io io; /* first, so that libev's pointer is ours */
    Entry watches[2];
    PyObject *file;
    PyObject *owner;
    struct Descriptor *next_changed;
    struct Descriptor *next_ready;
    uint8_t polled;    /* the events that libev is asked for */
    uint8_t lingering; /* events to keep asking for although nobody waits */
    uint8_t ready;
    bool changed;
    bool reopened;
} Descriptor;

struct Poller {
    struct ev_loop *ev;
    Loop *loop;
    ev_io waker;
    ev_timer timeout;
    ev_fork rebuild;
    Descriptor **descriptors; /* by number; each has a fixed address, as libev demands */
    int capacity;
    Descriptor *changed; /* oldest first, which is the order that the kernel then reports in */
    Descriptor *last_changed;
    Descriptor *ready;
    PyThreadState *thread;
    unsigned fork_count;
    int backend;         /* libev's own descriptor */
    bool has_duplicates; /* a file that was closed while a duplicate lived has cost a rebuild */
    bool was_rebuilt;
    bool polling;
    bool needs_waking;
};

static const uint8_t side_events[] = {[SIDE_READ] = EV_READ, [SIDE_WRITE] = EV_WRITE};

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

static inline Descriptor *
find(Loop *loop, int fd)
{
    Poller *poller = loop->poller;
    return (poller != NULL && fd >= 0 && fd < poller->capacity) ? poller->descriptors[fd] : NULL;
}

static inline uint8_t
wanted_events(const Descriptor *descriptor)
{
    return (descriptor->watches[SIDE_READ].job != NULL ? EV_READ : 0) |
           (descriptor->watches[SIDE_WRITE].job != NULL ? EV_WRITE : 0);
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
note_change(Poller *poller, Descriptor *descriptor)
{
    if (!descriptor->changed) {
        descriptor->changed = true;
        descriptor->next_changed = NULL;
        *(poller->changed ? &poller->last_changed->next_changed : &poller->changed) = descriptor;
        poller->last_changed = descriptor;
    }
    poller_wake(poller->loop); /* As in asyncio, another thread's change counts at once. */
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
        ev_io_set(&descriptor->io, fd, events);
        ev_io_start(poller->ev, &descriptor->io);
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
    lock_release(&poller->loop->lock);
    poller->thread = PyEval_SaveThread();
}

static void
after_wait(struct ev_loop *ev)
{
    int wait_errno = errno; /* libev reads it next, and aborts on anything but EINTR */
    Poller *poller = ev_userdata(ev);
    PyEval_RestoreThread(poller->thread);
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
    for (int fd = 0; fd < poller->capacity; fd++) {
        Descriptor *descriptor = poller->descriptors[fd];
        if (descriptor != NULL) {
            entry_release(&descriptor->watches[SIDE_READ]);
            entry_release(&descriptor->watches[SIDE_WRITE]);
            Py_XDECREF(descriptor->file);
            PyMem_Free(descriptor);
        }
    }
    PyMem_Free((void *)poller->descriptors);
    PyMem_Free(poller);
    return 0;
}

int
poller_traverse(const Poller *poller, visitproc visit, void *arg)
{
    for (int fd = 0; poller != NULL && fd < poller->capacity; fd++) {
        Descriptor *descriptor = poller->descriptors[fd];
        if (descriptor == NULL) {
            continue;
        }
        Py_VISIT(descriptor->file);
        for (Side side = SIDE_READ; side <= SIDE_WRITE; side++) {
            int status = entry_traverse(&descriptor->watches[side], visit, arg);
            if (status != 0) {
                return status;
            }
        }
    }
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

static Descriptor *
create_descriptor(Poller *poller, int fd)
{
    if (fd >= poller->capacity) {
        int capacity = (int)Py_MIN(INT_MAX, Py_MAX(32, 2 * (long)fd));
        Descriptor **grown = (Descriptor **)PyMem_Realloc((void *)poller->descriptors,
                                                          (size_t)capacity * sizeof(Descriptor *));
        if (grown == NULL) {
            return NULL;
        }
        for (int i = poller->capacity; i < capacity; i++) {
            grown[i] = NULL;
        }
        poller->descriptors = grown;
        poller->capacity = capacity;
    }
    Descriptor *descriptor = PyMem_Calloc(1, sizeof(Descriptor));
    if (descriptor != NULL) {
        ev_io_init(&descriptor->io, on_ready, fd, 0);
        poller->descriptors[fd] = descriptor;
    }
    return descriptor;
}

int
poller_introduce(Loop *loop, int fd, PyObject *file)
{
    lock_acquire(&loop->lock);
    Poller *poller = loop->poller;
    Descriptor *descriptor = find(loop, fd);
    if (descriptor == NULL && poller != NULL) {
        descriptor = create_descriptor(poller, fd);
    }
    PyObject *dropped = file;
    if (descriptor != NULL) {
        dropped = descriptor->file;
        descriptor->file = file;
        descriptor->reopened = true;
        descriptor->lingering = 0;
        note_change(poller, descriptor);
    }
    lock_release(&loop->lock);
    Py_XDECREF(dropped);
    if (poller == NULL) {
        return loop_raise_closed();
    }
    if (descriptor == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    return 0;
}

bool
poller_knows(Loop *loop, int fd, PyObject *file)
{
    lock_acquire(&loop->lock);
    Descriptor *descriptor = find(loop, fd);
    bool known = descriptor != NULL && descriptor->file == file && descriptor->owner == NULL;
    lock_release(&loop->lock);
    return known;
}

int
poller_find(Loop *loop, PyObject *file)
{
    lock_acquire(&loop->lock);
    int fd = loop->poller == NULL ? -1 : loop->poller->capacity - 1;
    while (fd >= 0 && (find(loop, fd) == NULL || find(loop, fd)->file != file)) {
        fd--;
    }
    lock_release(&loop->lock);
    return fd;
}

int
poller_watch(Loop *loop, int fd, Side side, Entry watch, Entry *replaced)
{
    lock_acquire(&loop->lock);
    Descriptor *descriptor = find(loop, fd);
    *replaced = watch;
    if (descriptor != NULL) {
        loop->watch_count += wanted_events(descriptor) == 0;
        *replaced = descriptor->watches[side];
        descriptor->watches[side] = watch;
        descriptor->lingering &= ~side_events[side];
        note_change(loop->poller, descriptor);
    }
    lock_release(&loop->lock);
    return descriptor == NULL ? loop_raise_closed() : 0;
}

static Entry
take_watch(Poller *poller, Descriptor *descriptor, Side side)
{
    Entry watch = descriptor->watches[side];
    descriptor->watches[side] = (Entry){0};
    note_change(poller, descriptor);
    if (wanted_events(descriptor) == 0) {
        poller->loop->watch_count--;
        /* Do not keep the user's file alive. It leaves with the watch, which has no `arg`. */
        if (descriptor->file != NULL && !PyWeakref_CheckRef(descriptor->file)) {
            watch.arg = descriptor->file;
            descriptor->file = NULL;
        }
    }
    return watch;
}

Entry
poller_unwatch(Loop *loop, int fd, Side side, PyObject *target)
{
    Entry removed = {0};
    lock_acquire(&loop->lock);
    Descriptor *descriptor = find(loop, fd);
    if (descriptor != NULL && descriptor->watches[side].job != NULL &&
        (target == NULL || target == descriptor->watches[side].target)) {
        removed = take_watch(loop->poller, descriptor, side);
    }
    lock_release(&loop->lock);
    return removed;
}

const Job *
poller_job(Loop *loop, int fd, Side side)
{
    lock_acquire(&loop->lock);
    Descriptor *descriptor = find(loop, fd);
    const Job *job = descriptor == NULL ? NULL : descriptor->watches[side].job;
    lock_release(&loop->lock);
    return job;
}

static void
replace_owner(Loop *loop, int fd, PyObject *expected, PyObject *owner)
{
    lock_acquire(&loop->lock);
    Descriptor *descriptor = find(loop, fd);
    if (descriptor != NULL && (expected == NULL || descriptor->owner == expected)) {
        descriptor->owner = owner;
    }
    lock_release(&loop->lock);
}

void
poller_claim(Loop *loop, int fd, PyObject *transport)
{
    allow_try_incref(transport);
    replace_owner(loop, fd, NULL, transport);
}

void
poller_unclaim(Loop *loop, int fd, PyObject *transport)
{
    replace_owner(loop, fd, transport, NULL);
}

PyObject *
poller_owner(Loop *loop, int fd)
{
    lock_acquire(&loop->lock);
    Descriptor *descriptor = find(loop, fd);
    PyObject *owner = descriptor == NULL ? NULL : descriptor->owner;
    if (owner != NULL && !try_incref(owner)) {
        owner = NULL;
    }
    lock_release(&loop->lock);
    return owner;
}

void
poller_forget(Loop *loop, int fd)
{
    lock_acquire(&loop->lock);
    Poller *poller = loop->poller;
    Descriptor *descriptor = find(loop, fd);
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

/* If memory runs out, the next poll finds the rest again. */
static int
queue_ready_watches(Poller *poller)
{
    Loop *loop = poller->loop;
    int error = 0;
    for (Descriptor *descriptor; (descriptor = poller->ready) != NULL;) {
        poller->ready = descriptor->next_ready;
        uint8_t ready = descriptor->ready;
        descriptor->ready = 0;
        if (ready & descriptor->lingering) {
            descriptor->lingering = 0;
            note_change(poller, descriptor);
        }
        for (Side side = SIDE_READ; side <= SIDE_WRITE; side++) {
            const Entry *watch = &descriptor->watches[side];
            if (!(ready & side_events[side]) || watch->job == NULL) {
                continue;
            }
            Entry *entry = watch->job->once ? ready_append(&loop->immediate) : loop_append(loop);
            if (entry == NULL) {
                error = ENOMEM;
            } else if (watch->job->once) {
                *entry = take_watch(poller, descriptor, side);
                /* The next read usually follows soon, and then needs no system call. */
                descriptor->lingering |= side_events[side] & EV_READ;
            } else {
                entry_fill(entry, watch->job, watch->target, NULL, watch->context);
            }
        }
    }
    return error;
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
        error = queue_ready_watches(poller);
    }
    lock_release(&loop->lock);
    if (unlikely(error != 0)) {
        errno = error;
        error == ENOMEM ? PyErr_NoMemory() : PyErr_SetFromErrno(PyExc_OSError);
        return -1;
    }
    return 0;
}
