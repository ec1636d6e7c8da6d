/* asyncio.Lock, Semaphore and Event. */
#include "accelerate/futures.h"

enum { WAITERS, VALUE, LOOP, FIELD_COUNT };

static Shape lock_shape = {FIELD_COUNT, {&STR(_waiters), &STR(_locked), &STR(_loop)}};
static Shape semaphore_shape = {FIELD_COUNT, {&STR(_waiters), &STR(_value), &STR(_loop)}};
static Shape event_shape = {FIELD_COUNT, {&STR(_waiters), &STR(_value), &STR(_loop)}};

/* Indexing a deque gets slow far from its ends. */
enum { LONGEST_SEARCH = 512 };

/* A line of waiters is None until its first use. Returns -1 for anything else. */
static inline Py_ssize_t
length_of(PyObject *line)
{
    if (line == Py_None) {
        return 0;
    }
    return is_deque(line) ? Py_SIZE(line) : -1;
}

static inline bool
is_cancellation(PyObject *error)
{
    return error != NULL && PyErr_GivenExceptionMatches(error, state.CancelledError);
}

/* The state of the waiter at `index`, or -1. */
static inline int
state_at(PyObject *line, Py_ssize_t index, PyObject **waiter)
{
    *waiter = PySequence_GetItem(line, index);
    return *waiter == NULL ? -1 : future_state(*waiter);
}

/* Wait behind the others. A free lock may be taken at once if all of those were cancelled, so a
 * line that starts with a cancelled waiter is left for asyncio to go through. */
static Outcome
join_line(Attempt *attempt, bool is_taken)
{
    PyObject *line = attempt->fields[WAITERS];
    if (!is_deque(line)) {
        return DECLINED;
    }
    if (!is_taken) {
        PyObject *first;
        int progress = state_at(line, 0, &first);
        Py_XDECREF(first);
        if (progress < 0 || progress == FUTURE_CANCELLED) {
            return progress < 0 ? FAILED : DECLINED;
        }
    }
    return wait_in_line(attempt, attempt->fields[LOOP], line);
}

static inline Outcome
return_true_unless(Attempt *attempt, bool failed)
{
    return failed ? FAILED : attempt_return(attempt, Py_NewRef(Py_True));
}

static Outcome
lock_start(Attempt *attempt)
{
    PyObject *locked = attempt->fields[VALUE];
    if (locked == Py_False && length_of(attempt->fields[WAITERS]) == 0) {
        return return_true_unless(attempt, self_set(attempt, VALUE, Py_True) < 0);
    }
    return (locked == Py_True || locked == Py_False) ? join_line(attempt, locked == Py_True)
                                                     : DECLINED;
}

static Outcome
lock_resume(Attempt *attempt, PyObject *error)
{
    PyObject *lock = attempt->args[0];
    if (leave_line(attempt, WAITERS) < 0) {
        return FAILED;
    }
    if (likely(error == NULL)) {
        return return_true_unless(attempt, self_set(attempt, VALUE, Py_True) < 0);
    }
    int locked = is_cancellation(error) ? result_is_true(self_get(attempt, VALUE)) : 1;
    return returned_unless(locked < 0 ||
                           (!locked && discard_result(call_method(STR(_wake_up_first), lock)) < 0));
}

static Outcome
lock_give_back(Attempt *attempt)
{
    Py_ssize_t waiting = length_of(attempt->fields[WAITERS]);
    if (attempt->fields[VALUE] != Py_True || waiting < 0) {
        return DECLINED;
    }
    int status = self_set(attempt, VALUE, Py_False);
    if (status == 0 && waiting > 0) {
        PyObject *first = PySequence_GetItem(attempt->fields[WAITERS], 0);
        status = first == NULL ? -1 : future_resolve(first, Py_True);
        Py_XDECREF(first);
    }
    return returned_unless(status < 0);
}

static Outcome
semaphore_start(Attempt *attempt)
{
    long permits;
    if (!read_count(attempt->fields[VALUE], &permits)) {
        return DECLINED;
    }
    if (permits != 0 && length_of(attempt->fields[WAITERS]) == 0) {
        return return_true_unless(attempt, self_set_count(attempt, VALUE, permits - 1) < 0);
    }
    return join_line(attempt, permits == 0);
}

/* `semaphore._value > 0`, or -1. */
static int
has_permits(Attempt *attempt)
{
    PyObject *value = self_get(attempt, VALUE);
    if (value == NULL) {
        return -1;
    }
    long permits;
    int positive = read_count(value, &permits) ? permits > 0
                                               : PyObject_RichCompareBool(value, Py_False, Py_GT);
    Py_DECREF(value);
    return positive;
}

/* `semaphore._value += 1` */
static COLD int
refund_permit(Attempt *attempt)
{
    PyObject *value = self_get(attempt, VALUE);
    if (value != NULL) {
        Py_SETREF(value, PyNumber_Add(value, Py_True));
    }
    int status = value == NULL ? -1 : self_set(attempt, VALUE, value);
    Py_XDECREF(value);
    return status;
}

static Outcome
semaphore_resume(Attempt *attempt, PyObject *error)
{
    PyObject *semaphore = attempt->args[0];
    const bool wakes_all = PYTHON_3_13; /* A waiter that leaves hands out every free permit. */
    int progress = leave_line(attempt, WAITERS) < 0 ? -1 : future_state(attempt->waiter);
    bool refunds = is_cancellation(error) &&
                   (wakes_all ? progress == FUTURE_FINISHED : progress != FUTURE_CANCELLED);
    if (progress < 0 || (refunds && refund_permit(attempt) < 0)) {
        return FAILED;
    }
    int wakes = (wakes_all || error == NULL) ? has_permits(attempt) : refunds;
    while (wakes > 0) {
        wakes = result_is_true(call_method(STR(_wake_up_next), semaphore));
        if (wakes > 0) {
            wakes = wakes_all ? has_permits(attempt) : 0;
        }
    }
    return return_true_unless(attempt, wakes < 0);
}

static Outcome
semaphore_give_back(Attempt *attempt)
{
    PyObject *line = attempt->fields[WAITERS];
    long permits;
    if (!read_count(attempt->fields[VALUE], &permits) || length_of(line) < 0) {
        return DECLINED;
    }
    for (Py_ssize_t i = 0; i < length_of(line); i++) {
        if (i == LONGEST_SEARCH) {
            return DECLINED;
        }
        PyObject *waiter;
        int progress = state_at(line, i, &waiter);
        /* The permit goes straight to the first that still waits. */
        int status = progress == FUTURE_PENDING ? future_resolve(waiter, Py_True) : 0;
        Py_XDECREF(waiter);
        if (progress < 0 || progress == FUTURE_PENDING) {
            return returned_unless(progress < 0 || status < 0);
        }
    }
    return returned_unless(self_set_count(attempt, VALUE, permits + 1) < 0);
}

static Outcome
event_start(Attempt *attempt)
{
    if (attempt->fields[VALUE] == Py_True) {
        return return_true_unless(attempt, false);
    }
    return attempt->fields[VALUE] == Py_False ? join_line(attempt, true) : DECLINED;
}

static Outcome
event_resume(Attempt *attempt, PyObject *error)
{
    return return_true_unless(attempt, leave_line(attempt, WAITERS) < 0);
}

static Outcome
event_set(Attempt *attempt)
{
    PyObject *line = attempt->fields[WAITERS];
    if (attempt->fields[VALUE] == Py_True) {
        return RETURNED;
    }
    if (attempt->fields[VALUE] != Py_False || !is_deque(line) || Py_SIZE(line) > LONGEST_SEARCH) {
        return DECLINED;
    }
    int status = self_set(attempt, VALUE, Py_True);
    for (Py_ssize_t i = 0; status == 0 && i < Py_SIZE(line); i++) {
        PyObject *waiter = PySequence_GetItem(line, i);
        status = waiter == NULL ? -1 : future_resolve(waiter, Py_True);
        Py_XDECREF(waiter);
    }
    return returned_unless(status < 0);
}

const CVersion lock_versions[] = {
    {"Lock.acquire", FAST_LOCK, &lock_shape, 1, 1, .start = lock_start, .resume = lock_resume},
    {"Lock.release", FAST_LOCK, &lock_shape, 1, 1, .start = lock_give_back},
    {"Lock.__aenter__", FAST_LOCK, &lock_shape, 1, 1, .drops_result = true, .start = lock_start,
     .resume = lock_resume},
    {"Lock.__aexit__", FAST_LOCK, &lock_shape, 4, 4, .start = lock_give_back},
    {"Semaphore.acquire", FAST_SEMAPHORE, &semaphore_shape, 1, 1, .start = semaphore_start,
     .resume = semaphore_resume},
    {"Semaphore.release", FAST_SEMAPHORE, &semaphore_shape, 1, 1, .start = semaphore_give_back},
    {"Semaphore.__aenter__", FAST_SEMAPHORE, &semaphore_shape, 1, 1, .drops_result = true,
     .start = semaphore_start, .resume = semaphore_resume},
    {"Semaphore.__aexit__", FAST_SEMAPHORE, &semaphore_shape, 4, 4, .start = semaphore_give_back},
    {"Event.wait", FAST_EVENT, &event_shape, 1, 1, .start = event_start, .resume = event_resume},
    {"Event.set", FAST_EVENT, &event_shape, 1, 1, .start = event_set},
    {0},
};
