/* asyncio.timeout(), for a deadline that does not pass. */
#include "accelerate/futures.h"
#include "loop/schedule.h"

enum { PROGRESS, TIMER, TASK, WHEN, CANCELLING, FIELD_COUNT };

static Shape timeout_shape = {
    &borrowed.Timeout,
    FIELD_COUNT,
    {&NAME(_state), &NAME(_timeout_handler), &NAME(_task), &NAME(_when), &NAME(_cancelling)},
};

static Outcome
make_timeout(Call *call)
{
    PyTypeObject *class = (PyTypeObject *)borrowed.Timeout;
    double delay, now;
    if (!read_seconds(call->args[0], &delay) || !PyType_Check(class) ||
        PyDict_GetItemWithError(borrowed.timeouts_namespace, NAME(Timeout)) != borrowed.Timeout ||
        class->tp_new != PyBaseObject_Type.tp_new) {
        return PyErr_Occurred() ? FAILED : DECLINED;
    }
    PyObject *nothing = loop_time(call->loop, &now) < 0 ? NULL : PyTuple_New(0);
    PyObject *self = call->result = nothing == NULL ? NULL : class->tp_new(class, nothing, NULL);
    PyObject *when = self == NULL ? NULL : PyFloat_FromDouble(now + delay);
    PyObject *values[] = {borrowed.timeout_created, Py_None, Py_None, when};
    bool failed = when == NULL;
    for (int field = PROGRESS; !failed && field <= WHEN; field++) {
        failed = field_set(&timeout_shape, self, field, values[field]) < 0;
    }
    Py_XDECREF(when);
    Py_XDECREF(nothing);
    return returned_unless(failed);
}

static int
record_task(Call *call, PyObject *task)
{
    if (call_store(call, PROGRESS, borrowed.timeout_entered) < 0 ||
        call_store(call, TASK, task) < 0) {
        return -1;
    }
    if (!(call->traits & COUNTS_CANCELLATIONS)) {
        return 0;
    }
    PyObject *count = likely(Py_IS_TYPE(task, layout.Task))
                          ? PyLong_FromLong(((Task *)task)->cancel_requests)
                          : call_method(NAME(cancelling), task);
    int status = count == NULL ? -1 : call_store(call, CANCELLING, count);
    Py_XDECREF(count);
    return status;
}

static int
set_timer(Call *call, double when)
{
    PyObject *callback = call_bind(call, STR(_on_timeout));
    PyObject *timer =
        callback == NULL ? NULL : schedule_at(call->loop, when, callback, NULL, 0, NULL);
    int status = timer == NULL ? -1 : call_store(call, TIMER, timer);
    Py_XDECREF(timer);
    Py_XDECREF(callback);
    return status;
}

static Outcome
enter(Call *call)
{
    PyObject **fields = call->fields;
    bool has_deadline = fields[WHEN] != Py_None;
    double when = INFINITY, now = 0;
    if (has_deadline && loop_time(call->loop, &now) < 0) {
        return FAILED;
    }
    if (fields[PROGRESS] != borrowed.timeout_created || fields[TIMER] != Py_None ||
        (has_deadline && !read_seconds(fields[WHEN], &when)) || when <= now) {
        return DECLINED;
    }
    PyObject *task = current_task(call->loop);
    if (task == NULL || task == Py_None) {
        return discard_result(task) < 0 ? FAILED : DECLINED;
    }
    bool failed = record_task(call, task) < 0 || (has_deadline && set_timer(call, when) < 0);
    Py_DECREF(task);
    return failed ? FAILED : call_return(call, Py_NewRef(call->args[0]));
}

static Outcome
leave(Call *call)
{
    PyObject *timer = call->fields[TIMER];
    if (call->fields[PROGRESS] != borrowed.timeout_entered || timer == NULL) {
        return DECLINED;
    }
    if (timer != Py_None && (timer_cancel(timer) < 0 || call_store(call, TIMER, Py_None) < 0)) {
        return FAILED;
    }
    return returned_unless(call_store(call, PROGRESS, borrowed.timeout_exited) < 0);
}

const Helper timeout_helpers[] = {
    {"timeout", NULL, 1, 1, .start = make_timeout},
    {"Timeout.__aenter__", &timeout_shape, 1, 1, .start = enter},
    {"Timeout.__aexit__", &timeout_shape, 4, 4, .start = leave},
    {0},
};
