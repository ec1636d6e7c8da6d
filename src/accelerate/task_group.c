/* asyncio.TaskGroup, for as long as nothing fails and nothing is cancelled. The exit is asyncio's.
 */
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
    PYTHON_3_15 ? FIELD_COUNT : CANCEL_ON_ENTER,
    {&STR(_entered), &STR(_exiting), &STR(_aborting), &STR(_loop), &STR(_parent_task),
     &STR(_parent_cancel_requested), &STR(_tasks), &STR(_errors), &STR(_base_error),
     &STR(_on_completed_fut), &STR(_cancel_on_enter)},
};

/* What create_task() does after a task's eager first step. Until gh-128550, it gave a task that was
 * done no callback. Since gh-155418, it cancels a task whose step has cancelled the group. */
static bool settles_done_tasks, cancels_late_tasks;

static int
study_create_task(PyObject *original)
{
    int asks_if_done = function_mentions(original, STR(done));
    int cancels = asks_if_done < 0 ? -1 : function_mentions(original, STR(cancel));
    cancels_late_tasks = cancels > 0;
    settles_done_tasks = asks_if_done > 0 && !cancels_late_tasks;
    return status_of(cancels);
}

/* Entered on this loop, and untroubled. */
static inline bool
is_healthy(Attempt *attempt)
{
    PyObject **fields = attempt->fields;
    return fields[ENTERED] == Py_True && fields[ABORTING] == Py_False &&
           fields[LOOP] == (PyObject *)attempt->loop && fields[PARENT] != NULL &&
           fields[TASKS] != NULL && PySet_CheckExact(fields[TASKS]) && fields[COMPLETION] != NULL;
}

static Outcome
enter(Attempt *attempt)
{
    PyObject **fields = attempt->fields;
    if (fields[ENTERED] != Py_False || fields[LOOP] != Py_None ||
        (PYTHON_3_15 && fields[CANCEL_ON_ENTER] != Py_False)) {
        return DECLINED;
    }
    PyObject *parent = running_task((PyObject *)attempt->loop);
    if (parent == NULL || parent == Py_None) {
        return discard_result(parent) < 0 ? FAILED : DECLINED;
    }
    bool failed = self_set(attempt, LOOP, (PyObject *)attempt->loop) < 0 ||
                  self_set(attempt, PARENT, parent) < 0 || self_set(attempt, ENTERED, Py_True) < 0;
    Py_DECREF(parent);
    return failed ? FAILED : attempt_return(attempt, Py_NewRef(attempt->args[0]));
}

static int
adopt(Attempt *attempt, PyObject *task)
{
    PyObject *callback = PyObject_GetAttr(attempt->args[0], STR(_on_task_done));
    bool failed = callback == NULL || future_set_awaited(task, attempt->fields[PARENT], true) < 0 ||
                  PySet_Add(attempt->fields[TASKS], task) < 0 || future_listen(task, callback) < 0;
    Py_XDECREF(callback);
    return failed ? -1 : 0;
}

static int
cancel_if_late(Attempt *attempt, PyObject *task)
{
    int late = result_is_true(self_get(attempt, ABORTING));
    int progress = late > 0 ? future_state(task) : FUTURE_FINISHED;
    if (progress == FUTURE_PENDING) {
        return discard_result(call_method(STR(cancel), task));
    }
    return (late < 0 || progress < 0) ? -1 : 0;
}

static Outcome
create_task(Attempt *attempt)
{
    if (!is_healthy(attempt) ||
        (attempt->fields[EXITING] != Py_False && PySet_GET_SIZE(attempt->fields[TASKS]) == 0)) {
        return DECLINED;
    }
    PyObject *group = attempt->args[0];
    bool has_factory = attempt->loop->task_factory != NULL;
    PyObject *task = attempt->result = task_create(attempt->loop, attempt->args[1]);
    if (task == NULL) {
        return FAILED;
    }
    int progress = settles_done_tasks ? future_state(task) : FUTURE_PENDING;
    if (progress != FUTURE_PENDING) {
        return returned_unless(progress < 0 ||
                               discard_result(call_method(STR(_on_task_done), group, task)) < 0);
    }
    return returned_unless(adopt(attempt, task) < 0 || (has_factory && cancels_late_tasks &&
                                                        cancel_if_late(attempt, task) < 0));
}

static Outcome
on_task_done(Attempt *attempt)
{
    PyObject *task = attempt->args[1], *tasks = attempt->fields[TASKS];
    bool succeeded = future_is_exact(task) && ((Future *)task)->state == FUTURE_FINISHED &&
                     ((Future *)task)->exception == NULL;
    if (!succeeded || !is_healthy(attempt)) {
        return DECLINED;
    }
    PyObject *completion = attempt->fields[COMPLETION];
    return returned_unless(PySet_Discard(tasks, task) < 0 ||
                           future_set_awaited(task, attempt->fields[PARENT], false) < 0 ||
                           (completion != Py_None && PySet_GET_SIZE(tasks) == 0 &&
                            future_resolve(completion, Py_True) < 0));
}

const CVersion task_group_versions[] = {
    {"TaskGroup.__aenter__", FAST_TASK_GROUP, &group_shape, 1, 1, .start = enter},
    {"TaskGroup.create_task", FAST_TASK_GROUP, &group_shape, 2, 2, .start = create_task,
     .study = study_create_task},
    {"TaskGroup._on_task_done", FAST_TASK_GROUP, &group_shape, 2, 2, .start = on_task_done},
    {0},
};
