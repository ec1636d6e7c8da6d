#include "loop/poller.h"

#include "loop/descriptors.h"
#include "loop/gil.h"

#include <pthread.h>

enum { FEWEST_EVENTS = 16 };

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

bool
poller_is_inherited(const Poller *poller)
{
    return unlikely(poller->fork_count != fork_count);
}

static void
close_if_open(int *fd)
{
    if (*fd >= 0) {
        close(*fd);
    }
    *fd = -1;
}

/* Returns 0, or an errno with the old set still in place. */
static int
replace_set(Poller *poller)
{
    poller->stale_events = 0;
    int set = platform_set_open();
    if (set < 0 || platform_set_add(set, poller->waker, PLATFORM_READ, WAKER_TOKEN) < 0) {
        int error = errno;
        close_if_open(&set);
        return error;
    }
    close_if_open(&poller->set);
    poller->set = set;
    poller->fork_count = fork_count;
    ev_io_stop(poller->ev, &poller->news);
    ev_io_set(&poller->news, set, EV_READ);
    ev_io_start(poller->ev, &poller->news);
    descriptors_register_all(poller);
    return 0;
}

/* Closing comes first, so that it works at the limit of descriptors. */
int
poller_separate(Poller *poller)
{
    close_if_open(&poller->set);
    close_if_open(&poller->waker);
    poller->is_polling = poller->needs_waking = false; /* A thread that was polling is gone. */
    poller->waker = platform_waker_open();
    return poller->waker < 0 ? errno : replace_set(poller);
}

static void
on_news(struct ev_loop *ev, ev_io *news, int events)
{
}

static void
on_alarm(struct ev_loop *ev, ev_timer *alarm, int events)
{
}

static void
destroy(Poller *poller)
{
    if (poller->ev != NULL) {
        ev_loop_destroy(poller->ev);
    }
    close_if_open(&poller->set);
    close_if_open(&poller->waker);
    descriptors_free(poller);
    PyMem_Free(poller->events);
    PyMem_Free(poller);
}

int
poller_open(Loop *loop)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_forks);
    Poller *poller = PyMem_Malloc(sizeof(Poller));
    PlatformEvent *events = poller == NULL ? NULL : PyMem_New(PlatformEvent, FEWEST_EVENTS);
    if (events == NULL) {
        PyMem_Free(poller);
        PyErr_NoMemory();
        return -1;
    }
    *poller =
        (Poller){loop, .set = -1, .waker = -1, .events = events, .most_events = FEWEST_EVENTS};
    ev_init(&poller->news, on_news);
    ev_init(&poller->alarm, on_alarm);
    /* With poll() it keeps nothing in the kernel, which could be refused or shared by a fork. */
    poller->ev = ev_loop_new(EVBACKEND_POLL | EVFLAG_NOENV);
    int error = poller->ev == NULL ? ENOSYS : poller_separate(poller);
    if (error != 0) {
        destroy(poller);
        return raise_if_failed(error);
    }
    loop->poller = poller;
    return 0;
}

int
poller_close(Loop *loop)
{
    lock_acquire(&loop->lock);
    Poller *poller = loop->poller;
    bool in_use = poller != NULL && poller->is_polling && !poller_is_inherited(poller);
    if (!in_use) {
        loop->poller = NULL;
        shared_store(loop->watch_count, 0);
    }
    lock_release(&loop->lock);
    if (in_use) {
        PyErr_SetString(PyExc_RuntimeError, "Cannot close a running event loop");
        return -1;
    }
    if (poller != NULL) {
        destroy(poller);
    }
    return 0;
}

void
poller_wake(Loop *loop)
{
    Poller *poller = loop->poller;
    if (poller != NULL && poller->needs_waking) {
        poller->needs_waking = false;
        platform_waker_signal(poller->waker);
    }
}

int
poller_waker(Loop *loop)
{
    lock_acquire(&loop->lock);
    Poller *poller = loop->poller;
    bool is_own = poller != NULL && (!poller_is_inherited(poller) || poller_separate(poller) == 0);
    int waker = is_own ? poller->waker : -1;
    lock_release(&loop->lock);
    return waker;
}

int
poller_lend(Loop *loop)
{
    lock_acquire(&loop->lock);
    Poller *poller = loop->poller;
    if (poller != NULL) {
        poller->needs_waking = true;
    }
    int fd = poller == NULL ? -1 : poller->set;
    lock_release(&loop->lock);
    return fd < 0 ? loop_raise_closed() : fd;
}

/* As in asyncio, one poll reports every ready descriptor. Short of memory, it takes several. */
static inline void
make_room_for_events(Poller *poller, size_t watched)
{
    if (unlikely(watched >= (size_t)poller->most_events)) {
        PlatformEvent *events = PyMem_Realloc(poller->events, 2 * watched * sizeof(PlatformEvent));
        if (events != NULL) {
            poller->events = events;
            poller->most_events = (int)(2 * watched);
        }
    }
}

/* Returns the number of events, or a negated errno. */
static inline int
collect(Poller *poller, double timeout)
{
    int count = platform_set_wait(poller->set, poller->events, poller->most_events, timeout);
    return likely(count >= 0) ? count : (errno == EINTR ? 0 : -errno);
}

/* Without the lock or the GIL. */
static int
sleep_and_collect(Poller *poller, double timeout)
{
    /* While traffic flows, waiting in the set itself saves a system call a turn. Otherwise this
     * only looks, which also keeps a set that the program has closed away from libev. */
    int count = collect(poller, poller->has_traffic ? timeout : 0);
    if (count != 0 || poller->has_traffic) {
        return count;
    }
    ev_now_update(poller->ev);
    ev_timer_stop(poller->ev, &poller->alarm);
    ev_timer_set(&poller->alarm, timeout, 0);
    ev_timer_start(poller->ev, &poller->alarm);
    ev_run(poller->ev, EVRUN_ONCE);
    return collect(poller, 0);
}

static int
wait_for_events(Poller *poller, double timeout)
{
    Loop *loop = poller->loop;
    ready_trim(&loop->ready);
    poller->is_polling = poller->needs_waking = true;
    stopwatch_start(&loop->stats.idle);
    lock_release(&loop->lock);

    PyThreadState *thread = gil_release(loop);
    int count = sleep_and_collect(poller, timeout);
    gil_take_back(loop, thread);

    lock_acquire(&loop->lock);
    stopwatch_stop(&loop->stats.idle);
    poller->is_polling = false;
    poller->has_traffic = count > 0;
    return count;
}

static int
poll_and_queue(Poller *poller, double timeout)
{
    Loop *loop = poller->loop;
    make_room_for_events(poller, loop->watch_count);
    bool waits = timeout > 0 && loop->ready.length == 0;
    int count = waits ? wait_for_events(poller, timeout) : collect(poller, 0);
    poller->needs_waking = false;
    int error = count < 0 ? -count : 0;
    for (int i = 0; i < count; i++) {
        if (platform_event_token(&poller->events[i]) == WAKER_TOKEN) {
            platform_waker_drain(poller->waker);
        } else {
            error |= descriptors_queue_event(poller, &poller->events[i]);
        }
    }
    /* A file that was closed while watched, and lives on in a duplicate, cannot be taken out of the
     * set. Its events are ignored until they have cost about as much as a new set does. */
    if (unlikely(poller->stale_events > loop->watch_count + FEWEST_EVENTS)) {
        replace_set(poller);
    }
    return error;
}

int
poller_poll(Loop *loop, double timeout)
{
    lock_acquire(&loop->lock);
    Poller *poller = loop->poller;
    int error = (poller != NULL && poller_is_inherited(poller)) ? poller_separate(poller) : 0;
    bool is_free = poller != NULL && !poller->is_polling;
    if (likely(is_free && error == 0)) {
        error = poll_and_queue(poller, Py_MIN(timeout, POLLER_FOREVER));
    }
    lock_release(&loop->lock);
    if (unlikely(poller == NULL)) {
        return loop_raise_closed();
    }
    if (unlikely(!is_free)) {
        PyErr_SetString(PyExc_RuntimeError, "This event loop is already running");
        return -1;
    }
    if (unlikely(error == ENOMEM)) {
        PyErr_NoMemory();
        return -1;
    }
    return raise_if_failed(error);
}
