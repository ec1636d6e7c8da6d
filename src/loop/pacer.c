#include "loop/pacer.h"

#include "support/calls.h"
#include "support/platform.h"

#include <math.h>

/* Without the GIL there are no generations, and so nothing to hold back. */
#ifdef Py_GIL_DISABLED
#define HAS_GENERATIONS false
#else
#define HAS_GENERATIONS true
#endif

enum { YOUNG, MIDDLE, FULL, GENERATIONS };

/* CPython's own. The incremental collector of early 3.14 releases reports 0 for the third, so the
 * pacer stands aside there, as it does for a program's choice. */
enum { YOUNG_THRESHOLD = PYTHON_3_13 ? 2000 : 700, OLDER_THRESHOLD = 10 };

/* The second threshold during a hold. It is a prime, to be recognised when a program restores or
 * multiplies what it has read, and low enough that collections go on if it is ever left behind. */
enum { HOLDING_THRESHOLD = 1009 };

enum { NEXT_TO_NOTHING = YOUNG_THRESHOLD / 4, SPARE_BYTES = 8000000 };
#define LONGEST_HOLD 1.0
#define RETURNED_BYTES_PER_SECOND 1e7

/* The GIL guards all of this. */
static struct {
    PyObject *callbacks, *get_threshold, *set_threshold, *get_count, *collect; /* of gc */
    PyObject *check_point;
    int runs;

    /* What collections have found. */
    bool middle_was_futile;
    bool freed_since_level; /* by an older collection, however little */
    long long young_since_full;
    PlatformUsage level; /* what the program needs when it has no garbage */

    /* Times. */
    double last_older_collection;
    double holds_end; /* after which there is no hold until a full collection has run */
    double deadline;  /* by which a loop must end the present hold; 0 if there is none */
    double next_trim;
} pacer = {.holds_end = INFINITY};

static _Thread_local int runs_in_this_thread;

static int
read_per_generation(PyObject *getter, int values[GENERATIONS])
{
    PyObject *tuple = PyObject_CallNoArgs(getter);
    bool parsed =
        tuple && PyArg_Parse(tuple, "(iii)", &values[YOUNG], &values[MIDDLE], &values[FULL]);
    Py_XDECREF(tuple);
    return parsed ? 0 : -1;
}

/* Start or end a hold. Returns 1; 0 if the program has taken charge of the collector, which then
 * gets the thresholds that it would have had without us; or -1. */
static int
set_hold(bool hold)
{
    int found[GENERATIONS];
    if (read_per_generation(pacer.get_threshold, found) < 0) {
        return -1;
    }
    int middle = found[MIDDLE];
    if (middle % HOLDING_THRESHOLD == 0) {
        middle = middle / HOLDING_THRESHOLD * OLDER_THRESHOLD;
    }
    bool is_ours = PyGC_IsEnabled() && found[YOUNG] == YOUNG_THRESHOLD &&
                   middle == OLDER_THRESHOLD && found[FULL] == OLDER_THRESHOLD;
    middle = (hold && is_ours) ? HOLDING_THRESHOLD : middle;
    if (middle != found[MIDDLE] && discard_result(PyObject_CallFunction(
                                       pacer.set_threshold, "ii", found[YOUNG], middle)) < 0) {
        return -1;
    }
    return is_ours;
}

/* End the hold, and run the collection that it has put off, if any. */
static int
settle(void)
{
    bool was_held = pacer.deadline != 0;
    pacer.deadline = 0;
    int is_ours = set_hold(false);
    if (is_ours <= 0 || !was_held) {
        return status_of(is_ours);
    }
    int counts[GENERATIONS];
    if (read_per_generation(pacer.get_count, counts) < 0) {
        return -1;
    }
    bool is_due = counts[MIDDLE] > OLDER_THRESHOLD;
    return is_due ? discard_result(PyObject_CallFunction(pacer.collect, "i", MIDDLE)) : 0;
}

static long long
spare_bytes(void)
{
    return (pacer.level.resident_bytes / 10) + SPARE_BYTES;
}

/* A few objects can hold much memory or many descriptors, so counting them is not enough. */
static bool
is_near_level(PlatformUsage now)
{
    PlatformUsage level = pacer.level;
    return now.resident_bytes <= level.resident_bytes + spare_bytes() &&
           now.spare_descriptors >= level.spare_descriptors - (level.spare_descriptors / 4);
}

/* What malloc has kept of freed garbage would count as need, and the level would creep up. Pages
 * that are given back cost a fault each when they are used again, so that is rationed. Where none
 * can be given back, as much as a hold may add is taken to be such leftovers. */
static void
take_level(double now)
{
    PlatformUsage before = {0};
    long long leftovers = 0;
    if (pacer.freed_since_level && pacer.level.resident_bytes > 0) {
        if (now < pacer.next_trim || platform_usage(&before) < 0 || is_near_level(before)) {
            return;
        }
        leftovers = platform_return_free_memory() ? 0 : spare_bytes();
    }
    pacer.freed_since_level = platform_usage(&pacer.level) < 0;
    long long returned = before.resident_bytes - pacer.level.resident_bytes;
    pacer.next_trim = now + ((double)returned / RETURNED_BYTES_PER_SECOND);
    pacer.level.resident_bytes -= leftovers;
}

/* Skipping middle collections also puts off the next full one. Once garbage has been seen, some may
 * lie in the old generation, and so that lasts a second in all. */
static void
note_middle_collection(long freed, double now)
{
    pacer.middle_was_futile = freed < NEXT_TO_NOTHING;
    if (freed > 0) {
        pacer.holds_end = Py_MIN(pacer.holds_end, now + LONGEST_HOLD);
    }
    /* Only a full collection shows that no garbage is left, but the first may be far off. */
    if (pacer.middle_was_futile && pacer.level.resident_bytes == 0) {
        take_level(now);
    }
}

/* It covers far more allocations than a middle one, so "next to nothing" is a tenth of those. */
static void
note_full_collection(long freed, double now)
{
    if (freed < Py_MAX(NEXT_TO_NOTHING, pacer.young_since_full * YOUNG_THRESHOLD / 10)) {
        pacer.holds_end = freed > 0 ? now + LONGEST_HOLD : INFINITY;
        take_level(now);
    } else {
        pacer.holds_end = 0;
    }
    pacer.young_since_full = 0;
}

static void
note_collection(long generation, long freed)
{
    if (generation == YOUNG) {
        pacer.young_since_full++;
        return;
    }
    pacer.deadline = 0;
    pacer.last_older_collection = platform_monotonic();
    pacer.freed_since_level |= freed > 0;
    if (generation == MIDDLE) {
        note_middle_collection(freed, pacer.last_older_collection);
    } else {
        note_full_collection(freed, pacer.last_older_collection);
    }
}

static int
decide(void)
{
    int counts[GENERATIONS];
    if (read_per_generation(pacer.get_count, counts) < 0) {
        return -1;
    }
    /* Only a loop's own thread starts a hold, as a loop that is asleep would miss the deadline. It
     * starts early, since the last young collections before a middle one may be other threads'. */
    bool may_start = runs_in_this_thread > 0 && counts[MIDDLE] > OLDER_THRESHOLD / 2;
    double now = platform_monotonic();
    double deadline = Py_MIN(pacer.last_older_collection + LONGEST_HOLD, pacer.holds_end);
    PlatformUsage usage;
    bool hold = (may_start || pacer.deadline != 0) && pacer.middle_was_futile && now < deadline &&
                platform_usage(&usage) == 0 && is_near_level(usage);
    int is_ours = set_hold(hold);
    if (hold && is_ours > 0) {
        pacer.deadline = deadline;
    } else if (pacer.deadline != 0) {
        pacer.deadline = now;
    }
    return status_of(is_ours);
}

/* In C, because a signal handler could run inside a Python callback, and lose its exception. */
static PyObject *
check_point(PyObject *unused, PyObject *args)
{
    const char *phase;
    PyObject *info;
    if (!PyArg_ParseTuple(args, "sO:pace_collector", &phase, &info)) {
        return NULL;
    }
    if (strcmp(phase, "stop") != 0) {
        Py_RETURN_NONE;
    }
    long values[2];
    const char *const keys[] = {"generation", "collected"};
    for (int i = 0; i < 2; i++) {
        PyObject *value = PyMapping_GetItemString(info, keys[i]);
        values[i] = value ? PyLong_AsLong(value) : -1;
        Py_XDECREF(value);
        if (PyErr_Occurred()) {
            return NULL;
        }
    }
    note_collection(values[0], values[1]);
    return none_or_error(decide());
}

static int
remove_check_point(void)
{
    for (Py_ssize_t i = PyList_GET_SIZE(pacer.callbacks) - 1; i >= 0; i--) {
        if (PyList_GET_ITEM(pacer.callbacks, i) == pacer.check_point &&
            PyList_SetSlice(pacer.callbacks, i, i + 1, NULL) < 0) {
            return -1;
        }
    }
    return 0;
}

static bool
is_turned_off(void)
{
    const char *setting = getenv("AIOEV_PACE_GC"); // NOLINT(concurrency-mt-unsafe): under the GIL
    return setting != NULL && strcmp(setting, "") != 0 && strcmp(setting, "1") != 0;
}

int
pacer_enter(void)
{
    if (!HAS_GENERATIONS) {
        return 0;
    }
    if (pacer.runs == 0 && !is_turned_off()) {
        pacer.middle_was_futile = false;
        int is_ours = set_hold(false);
        /* At the front, so that a program can still pop() the callback that it appended. */
        if (is_ours < 0 || remove_check_point() < 0 ||
            (is_ours && PyList_Insert(pacer.callbacks, 0, pacer.check_point) < 0)) {
            return -1;
        }
    }
    pacer.runs++;
    runs_in_this_thread++;
    return 0;
}

int
pacer_leave(void)
{
    if (runs_in_this_thread == 0) {
        return 0; /* The run began before a fork. */
    }
    runs_in_this_thread--;
    pacer.runs--;
    assert(pacer.runs >= runs_in_this_thread);
    /* Even if other loops still run: they may be asleep, and know of no deadline. */
    return (pacer.runs == 0 && remove_check_point() < 0) ? -1 : settle();
}

int
pacer_before_poll(double *timeout)
{
    if (likely(pacer.deadline == 0)) {
        return 0;
    }
    double left = pacer.deadline - platform_monotonic();
    *timeout = Py_MIN(*timeout, Py_MAX(left, 0));
    return left > 0 ? 0 : settle();
}

/* To asyncio, no loop runs in a new child. Most children never return to the one that forked. */
static PyObject *
forget_runs(PyObject *unused, PyObject *no_args)
{
    bool had_runs = pacer.runs > 0;
    pacer.runs = runs_in_this_thread = 0;
    pacer.deadline = 0;
    return none_or_error(had_runs && (remove_check_point() < 0 || set_hold(false) < 0) ? -1 : 0);
}

static int
forget_runs_after_forks(void)
{
    static PyMethodDef method = {"stop_pacing", forget_runs, METH_NOARGS, NULL};
    PyObject *os = PyImport_ImportModule("os");
    PyObject *hook = os ? PyCFunction_New(&method, NULL) : NULL;
    PyObject *keywords = hook ? Py_BuildValue("(s)", "after_in_child") : NULL;
    PyObject *function = keywords ? PyObject_GetAttrString(os, "register_at_fork") : NULL;
    int status = function ? discard_result(PyObject_Vectorcall(function, &hook, 0, keywords)) : -1;
    Py_XDECREF(function);
    Py_XDECREF(keywords);
    Py_XDECREF(hook);
    Py_XDECREF(os);
    return status;
}

static int
find_gc_members(void)
{
    PyObject *gc = PyImport_ImportModule("gc");
    if (gc == NULL) {
        return -1;
    }
    pacer.get_threshold = PyObject_GetAttrString(gc, "get_threshold");
    pacer.set_threshold = pacer.get_threshold ? PyObject_GetAttrString(gc, "set_threshold") : NULL;
    pacer.get_count = pacer.set_threshold ? PyObject_GetAttrString(gc, "get_count") : NULL;
    pacer.collect = pacer.get_count ? PyObject_GetAttrString(gc, "collect") : NULL;
    pacer.callbacks = pacer.collect ? PyObject_GetAttrString(gc, "callbacks") : NULL;
    Py_DECREF(gc);
    if (pacer.callbacks != NULL && !PyList_Check(pacer.callbacks)) {
        /* The program has rebound the name, so the pacer will never be called. */
        Py_SETREF(pacer.callbacks, PyList_New(0));
    }
    return pacer.callbacks == NULL ? -1 : 0;
}

int
pacer_init(PyObject *module)
{
    static PyMethodDef method = {"pace_collector", check_point, METH_VARARGS,
                                 "aioev's check point. AIOEV_PACE_GC=0 leaves it out."};
    if (!HAS_GENERATIONS || pacer.check_point != NULL) {
        return 0;
    }
    if (find_gc_members() < 0 || forget_runs_after_forks() < 0) {
        return -1;
    }
    pacer.check_point = PyCFunction_New(&method, module);
    return pacer.check_point == NULL ? -1 : 0;
}
