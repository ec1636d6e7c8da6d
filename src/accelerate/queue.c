/* asyncio.Queue, until it is shut down. */
#include "accelerate/futures.h"

enum { MAXSIZE, GETTERS, PUTTERS, UNFINISHED, FINISHED, ITEMS, SHUT_DOWN, LOOP, FIELD_COUNT };

static Shape queue_shape = {
    &borrowed.Queue,
    FIELD_COUNT,
    {&NAME(_maxsize), &NAME(_getters), &NAME(_putters), &NAME(_unfinished_tasks), &NAME(_finished),
     &NAME(_queue), &NAME(_is_shutdown), &STR(_loop)},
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
        PyObject *waiter = call_function(borrowed.deque_popleft, line);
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
put_item(Call *call, bool may_wait)
{
    PyObject **fields = call->fields;
    long maxsize, unfinished;
    if (!is_usual(fields) || !read_count(fields[MAXSIZE], &maxsize) ||
        !read_count(fields[UNFINISHED], &unfinished) || fields[FINISHED] == NULL) {
        return DECLINED;
    }
    if (maxsize > 0 && Py_SIZE(fields[ITEMS]) >= maxsize) {
        return may_wait ? wait_in_line(call, fields[LOOP], fields[PUTTERS]) : DECLINED;
    }
    /* While there is unfinished work, the event is clear already. */
    return returned_unless(
        discard_result(call_function(borrowed.deque_append, fields[ITEMS], call->args[1])) < 0 ||
        call_store_count(call, UNFINISHED, unfinished + 1) < 0 ||
        (unfinished <= 0 && discard_result(call_method(NAME(clear), fields[FINISHED])) < 0) ||
        wake_next(fields[GETTERS]) < 0);
}

static inline Outcome
get_item(Call *call, bool may_wait)
{
    PyObject **fields = call->fields;
    if (!is_usual(fields)) {
        return DECLINED;
    }
    if (Py_SIZE(fields[ITEMS]) == 0) {
        return may_wait ? wait_in_line(call, fields[LOOP], fields[GETTERS]) : DECLINED;
    }
    call->result = call_function(borrowed.deque_popleft, fields[ITEMS]);
    return returned_unless(call->result == NULL || wake_next(fields[PUTTERS]) < 0);
}

/* Leave the line. If its turn had come, and `self.is_stuck()` is false, pass the turn on. */
static COLD Outcome
give_up(Call *call, int line_field, PyObject *is_stuck)
{
    PyObject *queue = call->args[0];
    if (discard_result(call_method(STR(cancel), call->waiter)) < 0) {
        return FAILED;
    }
    if (leave_line(call, line_field) < 0) {
        if (!PyErr_ExceptionMatches(PyExc_ValueError)) {
            return FAILED;
        }
        PyErr_Clear();
    }
    int stays = result_is_true(call_method(is_stuck, queue));
    if (stays == 0) {
        stays = result_is_true(call_method(NAME(cancelled), call->waiter));
    }
    if (stays != 0) {
        return returned_unless(stays < 0);
    }
    PyObject *line = call_load(call, line_field);
    int status = line == NULL ? -1 : discard_result(call_method(NAME(_wakeup_next), queue, line));
    Py_XDECREF(line);
    return returned_unless(status < 0);
}

static Outcome
put_start(Call *call)
{
    return put_item(call, true);
}

static Outcome
put_resume(Call *call, PyObject *error)
{
    return likely(error == NULL) ? RESTARTED : give_up(call, PUTTERS, NAME(full));
}

static Outcome
put_nowait(Call *call)
{
    return put_item(call, false);
}

static Outcome
get_start(Call *call)
{
    return get_item(call, true);
}

static Outcome
get_resume(Call *call, PyObject *error)
{
    return likely(error == NULL) ? RESTARTED : give_up(call, GETTERS, NAME(empty));
}

static Outcome
get_nowait(Call *call)
{
    return get_item(call, false);
}

const Helper queue_helpers[] = {
    {"Queue.put", &queue_shape, 2, 2, .start = put_start, .resume = put_resume},
    {"Queue.put_nowait", &queue_shape, 2, 2, .start = put_nowait},
    {"Queue.get", &queue_shape, 1, 1, .start = get_start, .resume = get_resume},
    {"Queue.get_nowait", &queue_shape, 1, 1, .start = get_nowait},
    {0},
};
