/* The poller's table: who waits for which descriptor. It never calls libev. */
#include "loop/descriptors.h"

static const uint8_t side_events[] = {[SIDE_READ] = EV_READ, [SIDE_WRITE] = EV_WRITE};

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
        descriptor->io.fd = fd;
        poller->descriptors[fd] = descriptor;
    }
    return descriptor;
}

int
poller_introduce(Loop *loop, int fd, PyObject *file)
{
    lock_acquire(&loop->lock);
    Poller *poller = loop->poller;
    Descriptor *descriptor = descriptor_find(loop, fd);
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
    Descriptor *descriptor = descriptor_find(loop, fd);
    bool known = descriptor != NULL && descriptor->file == file && descriptor->owner == NULL;
    lock_release(&loop->lock);
    return known;
}

int
poller_find(Loop *loop, PyObject *file)
{
    lock_acquire(&loop->lock);
    int fd = loop->poller == NULL ? -1 : loop->poller->capacity - 1;
    while (fd >= 0 &&
           (descriptor_find(loop, fd) == NULL || descriptor_find(loop, fd)->file != file)) {
        fd--;
    }
    lock_release(&loop->lock);
    return fd;
}

int
poller_watch(Loop *loop, int fd, Side side, Entry watch, Entry *replaced)
{
    lock_acquire(&loop->lock);
    Descriptor *descriptor = descriptor_find(loop, fd);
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
    Descriptor *descriptor = descriptor_find(loop, fd);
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
    Descriptor *descriptor = descriptor_find(loop, fd);
    const Job *job = descriptor == NULL ? NULL : descriptor->watches[side].job;
    lock_release(&loop->lock);
    return job;
}

static void
replace_owner(Loop *loop, int fd, PyObject *expected, PyObject *owner)
{
    lock_acquire(&loop->lock);
    Descriptor *descriptor = descriptor_find(loop, fd);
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
    Descriptor *descriptor = descriptor_find(loop, fd);
    PyObject *owner = descriptor == NULL ? NULL : descriptor->owner;
    if (owner != NULL && !try_incref(owner)) {
        owner = NULL;
    }
    lock_release(&loop->lock);
    return owner;
}

/* If memory runs out, the next poll finds the rest again. */
int
descriptors_queue_ready(Poller *poller)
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

void
descriptors_free(Poller *poller)
{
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
}
