/* asyncio.TaskGroup, for as long as nothing fails and nothing is cancelled. */
#include "accelerate/futures.h"
#include "task/task.h"

enum {
    ENTERED,
    EXITING,
    ABORTING,
    LOOP,
    PARENT,
    PARENT_CANCELLED,
    TASKS,
    ERRORS,
    BASE_ERROR,
    COMPLETION,
    CANCEL_ON_ENTER,
    FIELD_COUNT
};

static Shape group_shape = {
    &borrowed.TaskGroup,
    FIELD_COUNT,
    {&NAME(_entered), &NAME(_exiting), &NAME(_aborting), &STR(_loop), &NAME(_parent_task),
     &NAME(_parent_cancel_requested), &NAME(_tasks), &NAME(_errors), &NAME(_base_error),
     &NAME(_on_completed_fut), &NAME(_cancel_on_enter)},
};

/* Entered on this loop, and untroubled. */
static inline bool
is_healthy(Call *call)
{
    PyObject **fields = call->fields;
    return fields[ENTERED] == Py_True && fields[ABORTING] == Py_False &&
           fields[LOOP] == (PyObject *)call->loop && fields[PARENT] != NULL &&
           fields[TASKS] != NULL && PySet_CheckExact(fields[TASKS]) && fields[COMPLETION] != NULL;
}

static Outcome
enter(Call *call)
{
    PyObject **fields = call->fields;
    if (fields[ENTERED] != Py_False || fields[LOOP] != Py_None ||
        (fields[CANCEL_ON_ENTER] != NULL && fields[CANCEL_ON_ENTER] != Py_False)) {
        return DECLINED;
    }
    PyObject *parent = current_task(call->loop);
    if (parent == NULL || parent == Py_None) {
        return discard_result(parent) < 0 ? FAILED : DECLINED;
    }
    bool failed = call_store(call, LOOP, (PyObject *)call->loop) < 0 ||
                  call_store(call, PARENT, parent) < 0 || call_store(call, ENTERED, Py_True) < 0;
    Py_DECREF(parent);
    return failed ? FAILED : call_return(call, Py_NewRef(call->args[0]));
}

static int
adopt(Call *call, PyObject *task)
{
    PyObject *callback = call_bind(call, NAME(_on_task_done));
    bool failed = callback == NULL || future_set_awaited(task, call->fields[PARENT], true) < 0 ||
                  PySet_Add(call->fields[TASKS], task) < 0 || future_listen(task, callback) < 0;
    Py_XDECREF(callback);
    return failed ? -1 : 0;
}

/* The task's eager first step may have cancelled the group. */
static int
cancel_if_late(Call *call, PyObject *task)
{
    int late = result_is_true(call_load(call, ABORTING));
    int progress = late > 0 ? future_state(task) : FUTURE_FINISHED;
    if (progress == FUTURE_PENDING) {
        return discard_result(call_method(STR(cancel), task));
    }
    return (late < 0 || progress < 0) ? -1 : 0;
}

static Outcome
create_task(Call *call)
{
    if (!is_healthy(call) ||
        (call->fields[EXITING] != Py_False && PySet_GET_SIZE(call->fields[TASKS]) == 0)) {
        return DECLINED;
    }
    PyObject *group = call->args[0];
    bool has_factory = call->loop->task_factory != NULL;
    PyObject *task = call->result = task_create(call->loop, call->args[1]);
    if (task == NULL) {
        return FAILED;
    }
    int progress = (call->traits & SETTLES_DONE_TASKS) ? future_state(task) : FUTURE_PENDING;
    if (progress != FUTURE_PENDING) {
        return returned_unless(progress < 0 ||
                               discard_result(call_method(NAME(_on_task_done), group, task)) < 0);
    }
    return returned_unless(
        adopt(call, task) < 0 ||
        (has_factory && (call->traits & CANCELS_LATE_TASKS) && cancel_if_late(call, task) < 0));
}

static Outcome
on_task_done(Call *call)
{
    PyObject *task = call->args[1], *tasks = call->fields[TASKS];
    bool succeeded = future_is_exact(task) && ((Future *)task)->state == FUTURE_FINISHED &&
                     ((Future *)task)->exception == NULL;
    if (!succeeded || !is_healthy(call)) {
        return DECLINED;
    }
    PyObject *completion = call->fields[COMPLETION];
    return returned_unless(PySet_Discard(tasks, task) < 0 ||
                           future_set_awaited(task, call->fields[PARENT], false) < 0 ||
                           (completion != Py_None && PySet_GET_SIZE(tasks) == 0 &&
                            future_resolve(completion, Py_True) < 0));
}

static Outcome
finish_exit(Call *call)
{
    if ((call->traits & EXIT_DROPS_REFERENCES) &&
        (call_store(call, PARENT, Py_None) < 0 || call_store(call, ERRORS, Py_None) < 0)) {
        return FAILED;
    }
    return call_return(call, Py_NewRef((call->traits & EXIT_RETURNS_TRUE) ? Py_True : Py_None));
}

static Outcome
exit_start(Call *call)
{
    PyObject **fields = call->fields;
    if (call->args[1] != Py_None || call->args[2] != Py_None || !is_healthy(call) ||
        fields[PARENT_CANCELLED] != Py_False || fields[BASE_ERROR] != Py_None ||
        fields[COMPLETION] != Py_None || fields[ERRORS] == NULL ||
        !PyList_CheckExact(fields[ERRORS]) || PyList_GET_SIZE(fields[ERRORS]) > 0) {
        return DECLINED;
    }
    if (call_store(call, EXITING, Py_True) < 0) {
        return FAILED;
    }
    if (PySet_GET_SIZE(fields[TASKS]) == 0) {
        return finish_exit(call);
    }
    call->waiter = future_create(call->loop);
    bool failed = call->waiter == NULL || call_store(call, COMPLETION, call->waiter) < 0;
    return failed ? FAILED : WAITING;
}

/* Run asyncio's __aexit__ on a scratch group up to its wait, and let that wait be over. */
static PyObject *
rehearse_exit(PyObject *original, PyObject *waiter, PyObject **scratch)
{
    PyObject *loop = call_method(STR(get_loop), waiter);
    PyObject *cue =
        loop == NULL ? NULL : PyObject_Vectorcall(state.StockFuture, &loop, 0, state.loop_keyword);
    *scratch = cue == NULL ? NULL : PyObject_CallNoArgs(borrowed.TaskGroup);
    PyObject *twin = NULL;
    if (*scratch != NULL && PyObject_SetAttr(*scratch, NAME(_tasks), Py_True) == 0 &&
        PyObject_SetAttr(*scratch, NAME(_on_completed_fut), cue) == 0) {
        twin = call_function(original, *scratch, Py_None, Py_None, Py_None);
    }
    if (twin != NULL && (discard_result(call_method(STR(send), twin, Py_None)) < 0 ||
                         future_resolve(cue, Py_True) < 0)) {
        Py_CLEAR(twin);
    }
    Py_XDECREF(cue);
    Py_XDECREF(loop);
    return twin;
}

/* Once the scratch group shares the real one's attributes, asyncio's code carries on for it.
 * They get a new dict: early 3.13 releases mishandle a shared one that lives inside an instance. */
static COLD Outcome
hand_over_exit(Call *call)
{
    PyObject *scratch = NULL;
    Py_XSETREF(call->result, rehearse_exit(call->original, call->waiter, &scratch));
    PyObject *own = call->result == NULL ? NULL : PyObject_GenericGetDict(call->args[0], NULL);
    PyObject *shared = own == NULL ? NULL : PyDict_New();
    bool failed = shared == NULL || PyDict_Update(shared, own) < 0 ||
                  PyObject_SetAttrString(call->args[0], "__dict__", shared) < 0 ||
                  PyObject_SetAttrString(scratch, "__dict__", shared) < 0;
    Py_XDECREF(shared);
    Py_XDECREF(own);
    Py_XDECREF(scratch);
    return failed ? FAILED : HANDED_OVER;
}

static Outcome
exit_resume(Call *call, PyObject *error)
{
    static const int troubles[] = {ABORTING, TASKS, ERRORS};
    int troubled = error != NULL;
    for (size_t i = 0; !troubled && i < sizeof troubles / sizeof *troubles; i++) {
        troubled = result_is_true(call_load(call, troubles[i]));
    }
    if (unlikely(troubled)) {
        return troubled < 0 ? FAILED : hand_over_exit(call);
    }
    return call_store(call, COMPLETION, Py_None) < 0 ? FAILED : finish_exit(call);
}

const Helper task_group_helpers[] = {
    {"TaskGroup.__aenter__", &group_shape, 1, 1, .start = enter},
    {"TaskGroup.__aexit__", &group_shape, 4, 4, .start = exit_start, .resume = exit_resume,
     .rehearse = rehearse_exit},
    {"TaskGroup.create_task", &group_shape, 2, 2, .start = create_task},
    {"TaskGroup._on_task_done", &group_shape, 2, 2, .start = on_task_done},
    {0},
};
