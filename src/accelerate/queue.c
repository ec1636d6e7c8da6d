/* asyncio.Queue, until it is shut down. */
#include "accelerate/futures.h"

enum { MAXSIZE, GETTERS, PUTTERS, UNFINISHED, FINISHED, ITEMS, LOOP, SHUT_DOWN, FIELD_COUNT };

static Shape queue_shape = {
    PYTHON_3_13 ? FIELD_COUNT : SHUT_DOWN,
    {&STR(_maxsize), &STR(_getters), &STR(_putters), &STR(_unfinished_tasks), &STR(_finished),
     &STR(_queue), &STR(_loop), &STR(_is_shutdown)},
};

static inline bool
is_usual(PyObject **fields)
{
    return is_deque(fields[ITEMS]) && is_deque(fields[GETTERS]) && is_deque(fields[PUTTERS]) &&
           (!PYTHON_3_13 || fields[SHUT_DOWN] == Py_False);
}

static inline int
wake_next(PyObject *line)
{
    while (Py_SIZE(line) > 0) {
        PyObject *waiter = call_function(deque_popleft, line);
        int progress = waiter == NULL ? -1 : future_state(waiter);
        int status = progress == FUTURE_PENDING ? future_resolve(waiter, Py_None) : 0;
        Py_XDECREF(waiter);
        if (progress < 0 || progress == FUTURE_PENDING) {
            return progress < 0 ? -1 : status;
        }
    }
    return 0;
}

static inline Outcome
put_item(Attempt *attempt, bool may_wait)
{
    PyObject **fields = attempt->fields;
    long maxsize, unfinished;
    if (!is_usual(fields) || !read_count(fields[MAXSIZE], &maxsize) ||
        !read_count(fields[UNFINISHED], &unfinished) || fields[FINISHED] == NULL) {
        return DECLINED;
    }
    if (maxsize > 0 && Py_SIZE(fields[ITEMS]) >= maxsize) {
        return may_wait ? wait_in_line(attempt, fields[LOOP], fields[PUTTERS]) : DECLINED;
    }
    /* While there is unfinished work, the event is clear already. */
    return returned_unless(
        discard_result(call_function(deque_append, fields[ITEMS], attempt->args[1])) < 0 ||
        self_set_count(attempt, UNFINISHED, unfinished + 1) < 0 ||
        (unfinished <= 0 && discard_result(call_method(STR(clear), fields[FINISHED])) < 0) ||
        wake_next(fields[GETTERS]) < 0);
}

static inline Outcome
get_item(Attempt *attempt, bool may_wait)
{
    PyObject **fields = attempt->fields;
    if (!is_usual(fields)) {
        return DECLINED;
    }
    if (Py_SIZE(fields[ITEMS]) == 0) {
        return may_wait ? wait_in_line(attempt, fields[LOOP], fields[GETTERS]) : DECLINED;
    }
    attempt->result = call_function(deque_popleft, fields[ITEMS]);
    return returned_unless(attempt->result == NULL || wake_next(fields[PUTTERS]) < 0);
}

/* Leave the line after an error. A waiter that had been woken wakes the next in its place, unless
 * that would only find the queue empty or full: `is_stuck` names the method that says so. */
static COLD Outcome
give_up(Attempt *attempt, int line_field, PyObject *is_stuck)
{
    PyObject *queue = attempt->args[0];
    if (discard_result(call_method(STR(cancel), attempt->waiter)) < 0) {
        return FAILED;
    }
    if (leave_line(attempt, line_field) < 0) {
        if (!PyErr_ExceptionMatches(PyExc_ValueError)) {
            return FAILED;
        }
        PyErr_Clear();
    }
    int stays = result_is_true(call_method(is_stuck, queue));
    if (stays == 0) {
        stays = result_is_true(call_method(STR(cancelled), attempt->waiter));
    }
    if (stays != 0) {
        return returned_unless(stays < 0);
    }
    PyObject *line = self_get(attempt, line_field);
    int status = line == NULL ? -1 : discard_result(call_method(STR(_wakeup_next), queue, line));
    Py_XDECREF(line);
    return returned_unless(status < 0);
}

static Outcome
put_start(Attempt *attempt)
{
    return put_item(attempt, true);
}

static Outcome
put_resume(Attempt *attempt, PyObject *error)
{
    return likely(error == NULL) ? RESTARTED : give_up(attempt, PUTTERS, STR(full));
}

static Outcome
put_nowait(Attempt *attempt)
{
    return put_item(attempt, false);
}

static Outcome
get_start(Attempt *attempt)
{
    return get_item(attempt, true);
}

static Outcome
get_resume(Attempt *attempt, PyObject *error)
{
    return likely(error == NULL) ? RESTARTED : give_up(attempt, GETTERS, STR(empty));
}

static Outcome
get_nowait(Attempt *attempt)
{
    return get_item(attempt, false);
}

const CVersion queue_versions[] = {
    {"Queue.put", FAST_QUEUE, &queue_shape, 2, 2, .start = put_start, .resume = put_resume},
    {"Queue.put_nowait", FAST_QUEUE, &queue_shape, 2, 2, .start = put_nowait},
    {"Queue.get", FAST_QUEUE, &queue_shape, 1, 1, .start = get_start, .resume = get_resume},
    {"Queue.get_nowait", FAST_QUEUE, &queue_shape, 1, 1, .start = get_nowait},
    {0},
};
