/* The poller's table of who waits for which descriptor, and keeping the kernel in step with it. */
#include "loop/descriptors.h"

static const uint32_t side_events[] = {[SIDE_READ] = PLATFORM_READ, [SIDE_WRITE] = PLATFORM_WRITE};

static inline Descriptor *
find(const Poller *poller, int fd)
{
    return (poller != NULL && fd >= 0 && fd < poller->capacity) ? poller->descriptors[fd] : NULL;
}

static Descriptor *
find_or_create(Poller *poller, int fd)
{
    assert(fd >= 0);
    if (fd >= poller->capacity) {
        int capacity = (int)Py_MIN(INT_MAX, Py_MAX(32, 2 * (long long)fd));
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
    if (poller->descriptors[fd] == NULL) {
        poller->descriptors[fd] = PyMem_Calloc(1, sizeof(Descriptor));
    }
    return poller->descriptors[fd];
}

/* A descriptor with only `once` watches disarms itself as it fires, so that waiting on it again
 * takes one system call and not two. */
static uint32_t
wanted_events(const Descriptor *descriptor)
{
    uint32_t events = 0, once = PLATFORM_ONCE;
    for (Side side = SIDE_READ; side <= SIDE_WRITE; side++) {
        const Job *job = descriptor->watches[side].job;
        if (job != NULL) {
            events |= side_events[side];
            once = job->once ? once : 0;
        }
    }
    return events == 0 ? 0 : events | once;
}

static inline uint64_t
token_of(const Descriptor *descriptor, int fd)
{
    return (uint64_t)descriptor->generation << 32 | (uint32_t)fd;
}

/* The number may belong to another file than last time, so `is_in_set` is only a good guess. */
static int
tell_kernel(Poller *poller, Descriptor *descriptor, int fd)
{
    assert(!poller_is_inherited(poller));
    uint32_t events = wanted_events(descriptor);
    int set = poller->set, status = -1;
    if (events == 0) {
        platform_set_remove(set, fd); /* It fails if the descriptor has been closed. */
        descriptor->armed = 0;
        descriptor->is_in_set = false;
        return 0;
    }
    if (descriptor->is_in_set) {
        status = platform_set_change(set, fd, events, token_of(descriptor, fd));
    }
    if (status < 0 && (!descriptor->is_in_set || errno == ENOENT)) {
        descriptor->generation++;
        status = platform_set_add(set, fd, events, token_of(descriptor, fd));
        if (status < 0 && errno == EEXIST && fd != poller->waker) {
            status = platform_set_change(set, fd, events, token_of(descriptor, fd));
        }
    }
    descriptor->armed = status < 0 ? 0 : events;
    descriptor->is_in_set = status == 0;
    return status < 0 ? errno : 0;
}

void
descriptors_register_all(Poller *poller)
{
    for (int fd = 0; fd < poller->capacity; fd++) {
        Descriptor *descriptor = poller->descriptors[fd];
        if (descriptor != NULL) {
            descriptor->armed = 0;
            descriptor->is_in_set = false;
            if (wanted_events(descriptor) != 0) {
                tell_kernel(poller, descriptor, fd);
            }
        }
    }
}

static inline void
exchange_watch(Loop *loop, Descriptor *descriptor, Side side, Entry *watch)
{
    size_t others = loop->watch_count - (wanted_events(descriptor) != 0);
    Entry old = descriptor->watches[side];
    descriptor->watches[side] = *watch;
    *watch = old;
    shared_store(loop->watch_count, others + (wanted_events(descriptor) != 0));
}

static int
add_watch(Poller *poller, Descriptor *descriptor, int fd, Side side, Entry *watch)
{
    PyObject *target = watch->target;
    exchange_watch(poller->loop, descriptor, side, watch);
    if (watch->target == target && descriptor->armed == wanted_events(descriptor)) {
        return 0;
    }
    int error = tell_kernel(poller, descriptor, fd);
    if (error != 0) {
        exchange_watch(poller->loop, descriptor, side, watch);
    }
    return error;
}

int
poller_reserve(Loop *loop, int fd)
{
    lock_acquire(&loop->lock);
    Poller *poller = loop->poller;
    int error = (poller != NULL && poller_is_inherited(poller)) ? poller_separate(poller) : 0;
    bool has_room = poller != NULL && find_or_create(poller, fd) != NULL;
    lock_release(&loop->lock);
    if (poller == NULL) {
        return loop_raise_closed();
    }
    if (!has_room) {
        PyErr_NoMemory();
        return -1;
    }
    return raise_if_failed(error);
}

int
poller_watch(Loop *loop, int fd, Side side, Entry *watch)
{
    if (poller_reserve(loop, fd) < 0) {
        return -1;
    }
    lock_acquire(&loop->lock);
    Descriptor *descriptor = find(loop->poller, fd);
    int error = descriptor == NULL ? 0 : add_watch(loop->poller, descriptor, fd, side, watch);
    lock_release(&loop->lock);
    return descriptor == NULL ? loop_raise_closed() : raise_if_failed(error);
}

Entry
poller_unwatch(Loop *loop, int fd, Side side, PyObject *target)
{
    Entry removed = {0};
    lock_acquire(&loop->lock);
    Descriptor *descriptor = find(loop->poller, fd);
    if (descriptor != NULL && descriptor->watches[side].job != NULL &&
        (target == NULL || target == descriptor->watches[side].target)) {
        exchange_watch(loop, descriptor, side, &removed);
        if (!poller_is_inherited(loop->poller)) {
            tell_kernel(loop->poller, descriptor, fd);
        }
    }
    lock_release(&loop->lock);
    return removed;
}

const Job *
poller_job(Loop *loop, int fd, Side side)
{
    lock_acquire(&loop->lock);
    Descriptor *descriptor = find(loop->poller, fd);
    const Job *job = descriptor == NULL ? NULL : descriptor->watches[side].job;
    lock_release(&loop->lock);
    return job;
}

int
poller_find(Loop *loop, PyObject *file)
{
    lock_acquire(&loop->lock);
    int fd = loop->poller == NULL ? -1 : loop->poller->capacity - 1;
    for (; fd >= 0; fd--) {
        Descriptor *descriptor = find(loop->poller, fd);
        if (descriptor != NULL && (descriptor->watches[SIDE_READ].arg == file ||
                                   descriptor->watches[SIDE_WRITE].arg == file)) {
            break;
        }
    }
    lock_release(&loop->lock);
    return fd;
}

static void
replace_owner(Loop *loop, int fd, PyObject *expected, PyObject *owner)
{
    lock_acquire(&loop->lock);
    Descriptor *descriptor = find(loop->poller, fd);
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
    Descriptor *descriptor = find(loop->poller, fd);
    PyObject *owner = descriptor == NULL ? NULL : descriptor->owner;
    if (owner != NULL && !try_incref(owner)) {
        owner = NULL;
    }
    lock_release(&loop->lock);
    return owner;
}

static int
queue_watch(Loop *loop, Descriptor *descriptor, Side side)
{
    const Entry *watch = &descriptor->watches[side];
    Entry *entry = loop_append(loop);
    if (entry == NULL) {
        return ENOMEM; /* The next poll finds it again. */
    }
    if (watch->job->once) {
        double queued_at = entry->queued_at;
        *entry = (Entry){0};
        exchange_watch(loop, descriptor, side, entry);
        entry->queued_at = queued_at;
    } else {
        entry_fill(entry, watch->job, watch->target, NULL, watch->context);
    }
    return 0;
}

int
descriptors_queue_event(Poller *poller, const PlatformEvent *event)
{
    uint64_t token = platform_event_token(event);
    int fd = (int)(uint32_t)token, error = 0;
    Descriptor *descriptor = find(poller, fd);
    if (unlikely(descriptor == NULL || token != token_of(descriptor, fd) || !descriptor->armed)) {
        poller->stale_events++;
        return 0;
    }
    if (descriptor->armed & PLATFORM_ONCE) {
        descriptor->armed = 0;
    }
    uint32_t ready = platform_event_sides(event);
    for (Side side = SIDE_READ; side <= SIDE_WRITE && error == 0; side++) {
        if ((ready & side_events[side]) && descriptor->watches[side].job != NULL) {
            error = queue_watch(poller->loop, descriptor, side);
        }
    }
    if (unlikely(descriptor->armed != wanted_events(descriptor))) {
        tell_kernel(poller, descriptor, fd);
    }
    return error;
}

int
poller_traverse(const Poller *poller, visitproc visit, void *arg)
{
    int status = 0;
    for (int fd = 0; poller != NULL && fd < poller->capacity && status == 0; fd++) {
        const Descriptor *descriptor = poller->descriptors[fd];
        for (Side side = SIDE_READ; descriptor && side <= SIDE_WRITE && status == 0; side++) {
            status = entry_traverse(&descriptor->watches[side], visit, arg);
        }
    }
    return status;
}

void
descriptors_free(Poller *poller)
{
    for (int fd = 0; fd < poller->capacity; fd++) {
        Descriptor *descriptor = poller->descriptors[fd];
        if (descriptor != NULL) {
            entry_release(&descriptor->watches[SIDE_READ]);
            entry_release(&descriptor->watches[SIDE_WRITE]);
            PyMem_Free(descriptor);
        }
    }
    PyMem_Free((void *)poller->descriptors);
}
