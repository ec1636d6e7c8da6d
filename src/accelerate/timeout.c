/* asyncio.timeout(), for a deadline that does not pass. */
#include "accelerate/futures.h"
#include "loop/schedule.h"

enum { PROGRESS, TIMER, TASK, WHEN, CANCELLING, FIELD_COUNT };

static Shape timeout_shape = {
    FIELD_COUNT,
    {&STR(_state), &STR(_timeout_handler), &STR(_task), &STR(_when), &STR(_cancelling)},
};

static PyObject *created, *entered, *exited; /* members of asyncio.timeouts._State */
static bool counts_cancellations;            /* Early releases of 3.11 have no `_cancelling`. */

static int
study_enter(PyObject *original)
{
    PyObject *states = PyMapping_GetItemString(PyFunction_GET_GLOBALS(original), "_State");
    exited = states == NULL ? NULL : PyObject_GetAttrString(states, "EXITED");
    entered = exited == NULL ? NULL : PyObject_GetAttrString(states, "ENTERED");
    created = entered == NULL ? NULL : PyObject_GetAttrString(states, "CREATED");
    Py_XDECREF(states);
    int counts = created == NULL ? -1 : function_mentions(original, STR(_cancelling));
    counts_cancellations = counts > 0;
    return status_of(counts);
}

static Outcome
make_timeout(Attempt *attempt)
{
    PyTypeObject *class = timeout_shape.class;
    double delay, now;
    if (!read_seconds(attempt->args[0], &delay) || class == NULL || created == NULL ||
        class->tp_new != PyBaseObject_Type.tp_new) {
        return DECLINED;
    }
    PyObject *nothing = loop_time(attempt->loop, &now) < 0 ? NULL : PyTuple_New(0);
    PyObject *self = attempt->result = nothing == NULL ? NULL : class->tp_new(class, nothing, NULL);
    PyObject *when = self == NULL ? NULL : PyFloat_FromDouble(now + delay);
    PyObject *values[] = {created, Py_None, Py_None, when};
    bool failed = when == NULL;
    for (int field = PROGRESS; !failed && field <= WHEN; field++) {
        failed = field_set(&timeout_shape, self, field, values[field]) < 0;
    }
    Py_XDECREF(when);
    Py_XDECREF(nothing);
    return returned_unless(failed);
}

static int
record_task(Attempt *attempt, PyObject *task)
{
    if (self_set(attempt, PROGRESS, entered) < 0 || self_set(attempt, TASK, task) < 0) {
        return -1;
    }
    if (!counts_cancellations) {
        return 0;
    }
    PyObject *count = likely(Py_IS_TYPE(task, layout.Task))
                          ? PyLong_FromLong(((Task *)task)->cancel_requests)
                          : call_method(STR(cancelling), task);
    int status = count == NULL ? -1 : self_set(attempt, CANCELLING, count);
    Py_XDECREF(count);
    return status;
}

static int
set_timer(Attempt *attempt, double when)
{
    PyObject *callback = PyObject_GetAttr(attempt->args[0], STR(_on_timeout));
    PyObject *timer =
        callback == NULL ? NULL : schedule_at(attempt->loop, when, callback, NULL, 0, NULL);
    int status = timer == NULL ? -1 : self_set(attempt, TIMER, timer);
    Py_XDECREF(timer);
    Py_XDECREF(callback);
    return status;
}

static Outcome
enter(Attempt *attempt)
{
    PyObject **fields = attempt->fields;
    bool has_deadline = fields[WHEN] != Py_None;
    double when = INFINITY, now = 0;
    if (has_deadline && loop_time(attempt->loop, &now) < 0) {
        return FAILED;
    }
    if (fields[PROGRESS] != created || fields[TIMER] != Py_None ||
        (has_deadline && !read_seconds(fields[WHEN], &when)) || when <= now) {
        return DECLINED;
    }
    PyObject *task = running_task((PyObject *)attempt->loop);
    if (task == NULL || task == Py_None) {
        return discard_result(task) < 0 ? FAILED : DECLINED;
    }
    bool failed = record_task(attempt, task) < 0 || (has_deadline && set_timer(attempt, when) < 0);
    Py_DECREF(task);
    return failed ? FAILED : attempt_return(attempt, Py_NewRef(attempt->args[0]));
}

static Outcome
leave(Attempt *attempt)
{
    PyObject *timer = attempt->fields[TIMER];
    if (entered == NULL || attempt->fields[PROGRESS] != entered || timer == NULL) {
        return DECLINED;
    }
    if (timer != Py_None && (timer_cancel(timer) < 0 || self_set(attempt, TIMER, Py_None) < 0)) {
        return FAILED;
    }
    return returned_unless(self_set(attempt, PROGRESS, exited) < 0);
}

const CVersion timeout_versions[] = {
    {"timeout", FAST_TIMEOUT, NULL, 1, 1, .start = make_timeout},
    {"Timeout.__aenter__", FAST_TIMEOUT, &timeout_shape, 1, 1, .start = enter,
     .study = study_enter},
    {"Timeout.__aexit__", FAST_TIMEOUT, &timeout_shape, 4, 4, .start = leave},
    {0},
};
