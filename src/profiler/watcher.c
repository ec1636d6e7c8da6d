#include "profiler/watcher.h"

#include "profiler/frozen.h"
#include "profiler/platform.h"
#include "profiler/samples.h"

#include <pthread.h>

/* Between looks, each of which costs some 20 us. A rough recorder gets the first while all is well,
 * and the second while its loop is held up or might be. The third is for other recorders, and for
 * a while after a wait for the GIL, as most of those last 5 ms. */
#define CALM_INTERVAL 0.025
#define WARY_INTERVAL 0.008
#define ALERT_INTERVAL 0.002
#define ALERT_TIME 0.5

/* A sample takes the GIL from a busy loop, and may lengthen the queue for it. */
#define FIRST_SAMPLE 0.004
#define FIRST_GIL_SAMPLE 0.02
#define LONGEST_SAMPLE_INTERVAL 0.25

/* Nobody waits for the GIL while holding the mutex. */
static struct {
    pthread_mutex_t mutex;
    pthread_cond_t watcher_woken, sampler_woken;
    bool is_set_up, is_stopped, is_parked, sampler_is_called;
    _Atomic bool main_is_called;
    Recorder *first;
    PyThreadState *sampler;
    double alert_until;
    Gil gil;
    double gil_held_since;
} watch;

static void
set_up(void)
{
    memset(&watch, 0, sizeof watch);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_mutex_init(&watch.mutex, NULL);
    pthread_cond_init(&watch.watcher_woken, &monotonic);
    pthread_cond_init(&watch.sampler_woken, NULL);
    pthread_condattr_destroy(&monotonic);
    watch.is_set_up = true;
}

static void
lock(void)
{
    if (!watch.is_set_up) { /* The first call comes before there are threads. */
        set_up();
    }
    pthread_mutex_lock(&watch.mutex);
}

static void
unlock(void)
{
    pthread_mutex_unlock(&watch.mutex);
}

void
watcher_add(Recorder *recorder)
{
    Py_INCREF(recorder);
    lock();
    recorder->watch.next = watch.first;
    watch.first = recorder;
    if (watch.is_parked) {
        pthread_cond_signal(&watch.watcher_woken);
    }
    unlock();
}

void
watcher_remove(Recorder *recorder)
{
    lock();
    Recorder **link = &watch.first;
    while (*link != NULL && *link != recorder) {
        link = &(*link)->watch.next;
    }
    bool found = *link != NULL;
    if (found) {
        *link = recorder->watch.next;
    }
    unlock();
    if (found) {
        Py_DECREF(recorder);
    }
}

static void
call_sampler(void)
{
    watch.sampler_is_called = true;
    pthread_cond_signal(&watch.sampler_woken);
}

void
watcher_call_sampler(void)
{
    lock();
    call_sampler();
    unlock();
}

/* Looking */

/* An idle loop is woken to find out how long an event would wait for the GIL, or to report what it
 * did just before it slept, such as a collection. */
static void
look_at_idle_loop(Recorder *recorder, double began, double now)
{
    bool is_hogged = watch.gil.holder != NULL && now - watch.gil_held_since >= WARY_INTERVAL;
#ifdef Py_GIL_DISABLED
    is_hogged = is_hogged || meter_any_is_collecting();
#endif
    if ((is_hogged || began - recorder->meter.since >= SLOW) &&
        recorder->watch.probed_pause != began) {
        recorder->watch.probed_pause = began;
        platform_waker_signal(recorder->watch.waker);
    }
}

static int
sample_main_thread(void *unused)
{
    lock();
    Recorder *recorder = watch.first;
    while (recorder != NULL && recorder->meter.thread != PyThreadState_Get()) {
        recorder = recorder->watch.next;
    }
    unlock();
    if (recorder != NULL) { /* Only this thread could detach it. */
        int stopped = world_stop();
        samples_take(recorder);
        world_start(stopped);
    }
    watch.main_is_called = false;
    return 0;
}

/* The sampler waits 5 ms for the GIL, by which time most handlers have returned. The main thread
 * can be asked to sample itself, and from Python 3.13 it does so at once. */
static void
interrupt_main_thread(Recorder *recorder, double start)
{
    if (recorder->watch.interrupted_stretch != start && recorder->meter.thread_id == getpid() &&
        !atomic_exchange(&watch.main_is_called, true)) {
        recorder->watch.interrupted_stretch = start;
        if (Py_AddPendingCall(sample_main_thread, NULL) < 0) {
            watch.main_is_called = false;
        }
    }
}

/* Returns how long the loop has been held up. */
static double
look(Recorder *recorder, double now)
{
    recorder->looks++;
    const Pause *pause = &recorder->loop->pause;
    double start = recorder->meter.since, began = pause->began, woke = pause->woke;
    if (began > start && woke < began) {
        look_at_idle_loop(recorder, began, now);
        return 0;
    }
    start = began > start ? woke : start;
    double length = now - start;
    if (length < (recorder->is_rough ? 2 * SLOW : SLOW / 2)) {
        return 0;
    }
    Cause cause = meter_look(&recorder->meter, start, now, watch.gil, watch.sampler);
    watch.alert_until = cause == CAUSE_GIL ? now + ALERT_TIME : watch.alert_until;
    if (PYTHON_3_13 && cause == CAUSE_CPU) {
        interrupt_main_thread(recorder, start);
    }
    double first = cause == CAUSE_GIL ? FIRST_GIL_SAMPLE
                   : recorder->names_every_step
                       ? FIRST_SAMPLE
                       : Py_MIN(WARY_INTERVAL, recorder->stall_seconds / 4);
    double interval = Py_MIN(Py_MAX(length / 8, WARY_INTERVAL), LONGEST_SAMPLE_INTERVAL);
    if (cause != CAUSE_COLLECTOR && length >= first &&
        now - recorder->watch.sampled_at >= interval) {
        recorder->watch.sampled_at = now;
        call_sampler();
    }
    return length;
}

/* Returns the time of the next look. */
static double
look_at_all(Freeze *freeze)
{
    double now = platform_monotonic();
    Gil gil = gil_read();
    if (watch.gil.holder == NULL || gil.holder == NULL || gil.switches != watch.gil.switches) {
        watch.gil_held_since = now;
    }
    watch.gil = gil;
    *freeze = (Freeze){.holder = gil.holder, .since = watch.gil_held_since};
    double interval = now < watch.alert_until ? ALERT_INTERVAL : CALM_INTERVAL;
    for (Recorder *recorder = watch.first; recorder != NULL; recorder = recorder->watch.next) {
        double length = look(recorder, now);
        bool is_wary = length > 0 || (gil.holder != NULL && gil.holder != recorder->meter.thread);
        interval = Py_MIN(interval, !recorder->is_rough ? ALERT_INTERVAL
                                    : is_wary           ? WARY_INTERVAL
                                                        : recorder->stall_seconds / 4);
        if (Py_MIN(length, now - freeze->since) > freeze->seconds) {
            freeze->seconds = Py_MIN(length, now - freeze->since);
            freeze->stall_seconds = recorder->stall_seconds;
            freeze->is_loops_own = gil.holder == recorder->meter.thread;
        }
    }
    return now + interval;
}

static PyObject *
watch_loops(PyObject *module, PyObject *unused)
{
    PyThreadState *thread = PyEval_SaveThread();
    lock();
    while (!watch.is_stopped) {
        Freeze freeze;
        double next = look_at_all(&freeze);
        if (freeze.seconds >= FROZEN) {
            unlock();
            frozen_speak(&freeze);
            lock();
        }
        watch.is_parked = watch.first == NULL && !watch.is_stopped;
        if (watch.is_parked) {
            pthread_cond_wait(&watch.watcher_woken, &watch.mutex);
            watch.is_parked = false;
        } else {
            struct timespec until = {(time_t)next, (long)((next - (double)(time_t)next) * 1e9)};
            pthread_cond_timedwait(&watch.watcher_woken, &watch.mutex, &until);
        }
    }
    unlock();
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static PyObject *
wait_to_sample(PyObject *module, PyObject *unused)
{
    PyThreadState *thread = PyEval_SaveThread();
    lock();
    watch.sampler = thread;
    while (!watch.sampler_is_called && !watch.is_stopped) {
        pthread_cond_wait(&watch.sampler_woken, &watch.mutex);
    }
    bool goes_on = !watch.is_stopped;
    watch.sampler_is_called = false;
    watch.sampler = goes_on ? thread : NULL;
    unlock();
    PyEval_RestoreThread(thread);
    return PyBool_FromLong(goes_on);
}

static PyObject *
allow_watching(PyObject *module, PyObject *allowed)
{
    lock();
    watch.is_stopped = allowed != Py_True;
    pthread_cond_broadcast(&watch.watcher_woken);
    pthread_cond_broadcast(&watch.sampler_woken);
    unlock();
    Py_RETURN_NONE;
}

/* The watcher's references are left to leak: the threads that were using them are gone. */
static PyObject *
forget_parents_loops(PyObject *module, PyObject *unused)
{
    for (Recorder *recorder = watch.first; recorder != NULL; recorder = recorder->watch.next) {
        recorder->is_inherited = true;
        meter_stop(&recorder->meter);
    }
    set_up();
    Py_RETURN_NONE;
}

PyMethodDef watcher_functions[] = {
    {"watch_loops", watch_loops, METH_NOARGS,
     "watch_loops($module, /)\n--\n\nBe the watcher, for as long as watching is allowed."},
    {"wait_to_sample", wait_to_sample, METH_NOARGS,
     "wait_to_sample($module, /)\n--\n\n"
     "Wait until there is a stack to sample or a stall to take. False if watching has stopped."},
    {"allow_watching", allow_watching, METH_O, "allow_watching($module, allowed, /)\n--\n\n"},
    {"forget_parents_loops", forget_parents_loops, METH_NOARGS,
     "forget_parents_loops($module, /)\n--\n\nCall it in a forked child."},
    {0},
};
