#include "profiler/meter.h"

#include "cpython/state.h"
#include "profiler/platform.h"

#include <pthread.h>

/* A poll that does not sleep is quicker than this. */
#define SHORTEST_SLEEP 3e-5

/* If the watcher has not looked for this long, the whole process was kept from running. */
#define LONGEST_BETWEEN_LOOKS 0.1

/* About what a poll that sleeps costs. */
#define CPU_PER_PAUSE 1e-5

static _Thread_local Meter *this_threads_meter;

/* Collections */

typedef struct {
    _Atomic double start, end; /* `end` is 0 while it runs */
    _Atomic pid_t thread_id;   /* 0 for a thread without a meter */
    _Atomic int generation;
    _Atomic Py_ssize_t freed;
} Collection;

/* A ring of those that are running or were slow. Python runs one at a time. */
enum { KEPT_COLLECTIONS = 32 };
static Collection collections[KEPT_COLLECTIONS];
static _Atomic size_t newest;

static bool
is_running(const Collection *collection)
{
    return collection->start > 0 && collection->end == 0;
}

bool
meter_any_is_collecting(void)
{
    return is_running(&collections[newest]);
}

static void
add_collection(Spent *spent, double seconds, int generation, Py_ssize_t freed)
{
    spent->on[CAUSE_COLLECTOR] += seconds;
    spent->generation = Py_MAX(spent->generation, generation);
    spent->freed += freed;
}

static Py_ssize_t
number_in(PyObject *details, PyObject *key)
{
    PyObject *number = PyDict_GetItemWithError(details, key);
    return number == NULL ? 0 : PyLong_AsSsize_t(number);
}

PyObject *
meter_note_collection(PyObject *module, PyObject *args)
{
    PyObject *phase, *details;
    if (!PyArg_ParseTuple(args, "UO!", &phase, &PyDict_Type, &details)) {
        return NULL;
    }
    Meter *meter = this_threads_meter;
    Collection *collection = &collections[newest];
    bool starts = PyUnicode_CompareWithASCIIString(phase, "start") == 0;
    if (starts) {
        collection->thread_id = meter == NULL ? 0 : meter->thread_id;
        collection->generation = (int)number_in(details, STR(generation));
        collection->end = 0;
        collection->start = platform_monotonic();
    } else if (is_running(collection)) {
        collection->end = platform_monotonic();
        collection->freed = number_in(details, STR(collected));
        double seconds = collection->end - collection->start;
        if (meter != NULL && collection->start >= meter->since) {
            meter->collected.length += seconds;
            add_collection(&meter->collected, seconds, collection->generation, collection->freed);
        }
        newest = (newest + (seconds >= SLOW)) % KEPT_COLLECTIONS;
    }
    if (meter != NULL) {
        meter->is_collecting = starts;
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* A wait for the GIL is the collector's doing so far as its holder was collecting. */
static void
add_gil_wait(const Meter *meter, double start, double end, double seconds, Spent *spent)
{
    for (size_t i = 0; i < KEPT_COLLECTIONS && seconds > 0; i++) {
        const Collection *other = &collections[i];
        double until = is_running(other) ? end : Py_MIN(end, other->end);
        double overlap = Py_MIN(seconds, until - Py_MAX(start, other->start));
        if (overlap > 0 && other->thread_id != meter->thread_id) {
            add_collection(spent, overlap, other->generation, other->freed);
            seconds -= overlap;
        }
    }
    spent->on[CAUSE_GIL] += seconds;
}

/* The metered thread */

void
meter_mark(Meter *meter)
{
    meter->mark.cpu = platform_cpu_time(meter->cpu_clock);
    meter->mark.sleeps = platform_count_sleeps();
    meter->mark.switches = gil_read().switches;
    meter->mark.busy_since = 0;
}

void
meter_start(Meter *meter, double now)
{
    meter->thread_id = platform_thread_id();
    meter->thread = PyThreadState_Get();
    pthread_getcpuclockid(pthread_self(), &meter->cpu_clock);
    meter->since = now;
    meter->collected = (Spent){0};
    meter_mark(meter);
    this_threads_meter = meter;
}

void
meter_stop(Meter *meter)
{
    this_threads_meter = NULL;
}

static bool
gil_changed_hands(const Meter *meter)
{
    return gil_read().switches != meter->mark.switches;
}

void
meter_split(const Meter *meter, double now, bool may_have_slept, Spent *spent)
{
    const Spent *collected = &meter->collected;
    double start = meter->since, rest = Py_MAX(0, now - start - collected->length);
    double used = platform_cpu_time(meter->cpu_clock) - meter->mark.cpu - meter->mark.busy_since;
    double cpu = Py_MAX(0, Py_MIN(rest, used - collected->length));
    double blocking = 0, gil = 0, starved = 0;
    if (meter->seen.start == start) {
        blocking = (double)meter->seen.on[CAUSE_BLOCKING] / 1e6;
        gil = (double)meter->seen.on[CAUSE_GIL] / 1e6;
        starved = Py_MAX(0, ((double)meter->seen.on[CAUSE_CPU] / 1e6) - cpu);
    }
    if (blocking + gil + starved == 0) { /* No look fell on the time without a CPU. */
        bool was_seen = meter->seen.start == start && meter->seen.on[CAUSE_CPU] > 0;
        bool was_runnable = !may_have_slept || was_seen || rest > LONGEST_BETWEEN_LOOKS;
        *(was_runnable ? &starved : gil_changed_hands(meter) ? &gil : &blocking) = 1;
    }
    double scale = (rest - cpu) / (blocking + gil + starved);
    spent->length += now - start;
    spent->on[CAUSE_CPU] += cpu;
    spent->on[CAUSE_BLOCKING] += blocking * scale;
    spent->on[CAUSE_STARVED] += starved * scale;
    add_collection(spent, collected->length, collected->generation, collected->freed);
    add_gil_wait(meter, start, now, gil * scale, spent);
}

void
meter_cut_slowly(Meter *meter, double now, bool may_have_slept, Spent *spent)
{
    const Spent *collected = &meter->collected;
    double length = now - meter->since;
    if (length - collected->length >= SLOW) {
        bool slept = may_have_slept && platform_count_sleeps() > meter->mark.sleeps;
        meter_split(meter, now, slept, spent);
    } else {
        spent->length += length;
        spent->on[CAUSE_CPU] += Py_MAX(0, length - collected->length);
        add_collection(spent, collected->length, collected->generation, collected->freed);
    }
    meter->collected = (Spent){0};
    meter_mark(meter);
}

void
meter_split_wait(const Meter *meter, double woke, double now, Spent *spent)
{
    double length = now - woke;
    spent->length += length;
    bool was_seen = meter->seen.start == woke && meter->seen.on[CAUSE_GIL] > 0;
    if (was_seen || gil_changed_hands(meter) || gil_is_hidden()) {
        add_gil_wait(meter, woke, now, length, spent);
    } else {
        spent->on[CAUSE_STARVED] += length;
    }
}

void
meter_resume(Meter *meter, double began, double woke, double now, Spent *spent)
{
    meter->mark.sleeps += woke - began >= SHORTEST_SLEEP;
    meter->mark.busy_since += CPU_PER_PAUSE;
    if (unlikely(now - woke >= SHORTEST_WAIT)) {
        meter_split_wait(meter, woke, now, spent);
        meter_mark(meter);
    }
    meter->mark.switches = gil_read().switches;
    meter->collected = (Spent){0};
    atomic_store_explicit(&meter->since, now, memory_order_relaxed);
}

/* The watcher */

static Cause
find_cause(Meter *meter, double now, Gil gil)
{
    Seen *seen = &meter->seen;
    uintptr_t lock = 0;
    bool was_stopped = world_is_stopped();
    ThreadActivity activity = platform_thread_activity(meter->thread_id, &lock);
    if (activity != THREAD_IN_CALL && (was_stopped || world_is_stopped())) {
        return seen->cause; /* Our own sampling has stopped it, which is no blocking call. */
    }
    double cpu = platform_cpu_time(meter->cpu_clock), used = cpu - seen->cpu;
    seen->cpu = cpu;
    seen->ran_at = used > 0 ? now : seen->ran_at;
    bool held_by_other = gil.holder != NULL && gil.holder != meter->thread;
    if (activity == THREAD_UNSEEN) {
        activity = used > (now - seen->looked_at) / 4 ? THREAD_RUNNABLE : THREAD_ASLEEP;
    }
    switch (activity) {
    case THREAD_RUNNABLE: /* A waiter wakes now and then, and on a busy machine stays so a while. */
        return held_by_other && seen->cause == CAUSE_GIL && seen->switches == gil.switches
                   ? CAUSE_GIL
                   : CAUSE_CPU;
    case THREAD_ON_LOCK:
#ifdef Py_GIL_DISABLED /* Another thread's collection stops this one. */
        if (meter_any_is_collecting()) {
            return CAUSE_GIL;
        }
#endif
        return gil_contains(lock) ? CAUSE_GIL : CAUSE_BLOCKING;
    case THREAD_ASLEEP: /* Those wakings move its CPU clock, which a blocking call does not. */
        return held_by_other && now - seen->ran_at < 1.5 * gil.interval ? CAUSE_GIL
                                                                        : CAUSE_BLOCKING;
    default:
        return CAUSE_BLOCKING;
    }
}

Cause
meter_look(Meter *meter, double start, double now, Gil gil, const PyThreadState *sampler)
{
    Seen *seen = &meter->seen;
    if (seen->start != start) {
        for (int i = 0; i < CAUSES; i++) {
            seen->on[i] = 0;
            seen->unsampled[i] = 0;
        }
        seen->cause = CAUSE_CPU;
        seen->holder = NULL;
        seen->start = start;
        seen->looked_at = start;
    }
    if (meter->is_collecting) {
        seen->cause = CAUSE_COLLECTOR;
    } else if (gil.holder != sampler || sampler == NULL) { /* Or we would see our own doing. */
        seen->cause = find_cause(meter, now, gil);
        seen->switches = gil.switches;
        double seconds = Py_MIN(now - seen->looked_at, LONGEST_BETWEEN_LOOKS);
        int64_t microseconds = (int64_t)(seconds * 1e6);
        seen->on[CAUSE_CPU] += (int64_t)((now - seen->looked_at - seconds) * 1e6);
        seen->on[seen->cause] += microseconds;
        seen->unsampled[seen->cause] += microseconds;
        if (seen->cause == CAUSE_GIL && gil.holder != NULL && gil.holder != meter->thread) {
            seen->holder = gil.holder;
        }
    }
    seen->looked_at = now;
    return seen->cause;
}
