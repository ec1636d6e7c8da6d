#include "task/step.h"

#include "cpython/registry.h"
#include "support/calls.h"

PyObject *
step_new_wakeup(Task *task)
{
    return PyCFunction_New(layout.stock_wakeup, (PyObject *)task);
}

PyObject *
step_new_callable(Task *task, PyObject *exception)
{
    StockStep *step = (StockStep *)PyType_GenericAlloc(layout.StockStep, 0);
    if (step != NULL) {
        step->task = (Task *)Py_NewRef(task);
        step->exception = Py_XNewRef(exception);
    }
    return (PyObject *)step;
}

static COLD int
schedule_through_python(Task *task, PyObject *exception)
{
    PyObject *step = step_new_callable(task, exception);
    if (step == NULL) {
        return -1;
    }
    PyObject *args[] = {new_ref_or_none(task->loop), step, new_ref_or_none(task->context)};
    PyObject *handle = PyObject_VectorcallMethod(STR(call_soon), args, 2, state.context_keyword);
    for (size_t i = 0; i < sizeof args / sizeof *args; i++) {
        Py_DECREF(args[i]);
    }
    return discard_result(handle);
}

int
step_schedule(Task *task, PyObject *exception)
{
    Loop *loop = as_plain_loop(task->loop);
    if (unlikely(loop == NULL || task->context == NULL || !PyContext_CheckExact(task->context))) {
        return schedule_through_python(task, exception);
    }
    return loop_push(loop, &step_job, (PyObject *)task, exception, task->context);
}

/* Tell the coroutine of its wrong yield in the next step. The format takes two objects. */
static COLD int
schedule_error(Task *task, const char *format, PyObject *first, PyObject *second)
{
    PyObject *error = PyUnicode_FromFormat(format, first, second);
    if (error != NULL) {
        Py_SETREF(error, PyObject_CallOneArg(PyExc_RuntimeError, error));
    }
    if (error == NULL) {
        return -1;
    }
    int status = step_schedule(task, error);
    Py_DECREF(error);
    return status;
}

/* Returns 1 if the task may wait for this future, 0 if an error was scheduled instead, or -1. */
static inline int
check_future(Task *task, PyObject *future, PyObject *future_loop, bool blocking)
{
    const char *problem = NULL;
    if (unlikely(future == (PyObject *)task)) {
        problem = "Task cannot await on itself: %R";
    } else if (unlikely(future_loop != task->loop)) {
        problem = "Task %R got Future %R attached to a different loop";
    } else if (unlikely(!blocking)) {
        problem = "yield was used instead of yield from in task %R with %R";
    }
    return problem == NULL ? 1 : schedule_error(task, problem, (PyObject *)task, future);
}

static inline int
wait_for_exact_future(Task *task, Future *future)
{
    int status = check_future(task, (PyObject *)future, future->loop, future->blocking);
    if (status <= 0) {
        return status;
    }
    future->blocking = 0;
    if (registry_add_waiter(future, task) < 0) {
        return -1;
    }
    Py_XSETREF(task->waiter, Py_NewRef(future));
    /* Only where our code will finish the future: CPython's step may finish a task. */
    bool can_stand_for_wakeup =
        Py_IS_TYPE(future, layout.Future) && future->first_callback == NULL &&
        future->later_callbacks == NULL && as_plain_loop(future->loop) != NULL &&
        (Py_IS_TYPE(task, layout.Task) || Py_IS_TYPE(task, layout.StockTask));
    PyObject *callback = likely(can_stand_for_wakeup) ? Py_NewRef(task) : step_new_wakeup(task);
    if (callback == NULL) {
        return -1;
    }
    PyObject *context = new_ref_or_none(task->context);
    status = future_add_callback(future, callback, context);
    Py_DECREF(context);
    Py_DECREF(callback);
    return status < 0 ? -1 : 1;
}

static PyObject *
get_loop_of(PyObject *future)
{
    PyObject *method;
    if (PyObject_GetOptionalAttr(future, STR(get_loop), &method) < 0) {
        return NULL;
    }
    if (method == NULL) {
        return PyObject_GetAttr(future, STR(_loop));
    }
    Py_SETREF(method, PyObject_CallNoArgs(method));
    return method;
}

static int
add_wakeup_by_method(Task *task, PyObject *future)
{
    int status = 0;
    if (PyObject_TypeCheck(future, layout.StockFuture)) {
        WITH_OBJECT_LOCKED(future, status = registry_add_waiter((Future *)future, task));
    }
    if (status < 0 || PyObject_SetAttr(future, STR(_asyncio_future_blocking), Py_False) < 0) {
        return -1;
    }
    PyObject *wakeup = step_new_wakeup(task);
    if (wakeup == NULL) {
        return -1;
    }
    PyObject *args[] = {future, wakeup, new_ref_or_none(task->context)};
    status = discard_result(
        PyObject_VectorcallMethod(STR(add_done_callback), args, 2, state.context_keyword));
    Py_DECREF(args[2]);
    Py_DECREF(wakeup);
    return status;
}

/* A subclass, a look-alike, or a mistake. */
static int
wait_for_other(Task *task, PyObject *yielded)
{
    PyObject *flag;
    if (PyObject_GetOptionalAttr(yielded, STR(_asyncio_future_blocking), &flag) < 0) {
        return -1;
    }
    if (null_if_none(flag) == NULL) {
        Py_XDECREF(flag);
        if (PyGen_Check(yielded)) {
            return schedule_error(
                task, "yield was used instead of yield from for generator in task %R with %R",
                (PyObject *)task, yielded);
        }
        return schedule_error(task, "Task got bad yield: %R", yielded, NULL);
    }
    int blocking = result_is_true(flag);
    PyObject *loop = blocking < 0 ? NULL : get_loop_of(yielded);
    if (loop == NULL) {
        return -1;
    }
    int status = check_future(task, yielded, loop, blocking);
    Py_DECREF(loop);
    if (status <= 0 || add_wakeup_by_method(task, yielded) < 0) {
        return status == 0 ? 0 : -1;
    }
    Py_XSETREF(task->waiter, Py_NewRef(yielded));
    return 1;
}

/* Nothing would wake a task that ran out of memory between two steps, so it gets the error. */
static COLD int
throw_if_out_of_memory(Task *task)
{
    if (!PyErr_ExceptionMatches(PyExc_MemoryError)) {
        return -1;
    }
    PyObject *error = PyErr_GetRaisedException();
    int status = step_schedule(task, error);
    Py_DECREF(error);
    return status;
}

static inline int
suspend(Task *task, PyObject *yielded)
{
    if (yielded == Py_None) {
        return step_schedule(task, NULL);
    }
    int waiting;
    if (likely(future_is_exact(yielded))) {
        WITH_OBJECT_LOCKED(yielded, waiting = wait_for_exact_future(task, (Future *)yielded));
    } else {
        waiting = wait_for_other(task, yielded);
    }
    if (likely(waiting <= 0 || !task->must_cancel)) {
        return unlikely(waiting < 0) ? throw_if_out_of_memory(task) : 0;
    }
    PyObject *message = new_ref_or_none(task->cancel_message);
    int cancelled = result_is_true(call_method(STR(cancel), yielded, message));
    Py_DECREF(message);
    if (cancelled > 0) {
        task->must_cancel = 0;
    }
    return status_of(cancelled);
}

static int
finish_with_result(Task *task, PyObject *result)
{
    if (likely(!task->must_cancel)) {
        return future_set_result((Future *)task, result);
    }
    task->must_cancel = 0;
    return future_set_cancelled((Future *)task, task->cancel_message);
}

static int
finish_with_exception(Task *task)
{
    bool leaves_loop = error_leaves_loop();
    PyObject *exception = PyErr_GetRaisedException();
    if (PyErr_GivenExceptionMatches(exception, state.CancelledError)) {
        Py_XSETREF(task->cancelled_error, exception);
        return future_set_cancelled((Future *)task, NULL);
    }
    int status = future_set_exception((Future *)task, exception);
    if (status == 0 && leaves_loop) {
        PyErr_SetRaisedException(exception);
        return -1;
    }
    Py_DECREF(exception);
    return status;
}

static PySendResult
throw_into(PyObject *coroutine, PyObject *exception, PyObject **result)
{
    *result = call_method(STR(throw), coroutine, exception);
    if (*result != NULL || !PyErr_ExceptionMatches(PyExc_StopIteration)) {
        return *result != NULL ? PYGEN_NEXT : PYGEN_ERROR;
    }
    PyObject *stop = PyErr_GetRaisedException();
    *result = new_ref_or_none(((PyStopIterationObject *)stop)->value);
    Py_DECREF(stop);
    return PYGEN_RETURN;
}

/* The task is pending and current. */
static inline int
advance(Task *task, PyObject *exception)
{
    assert(task->state == FUTURE_PENDING && !PyErr_Occurred());
    Py_XINCREF(exception);
    if (unlikely(task->must_cancel)) {
        if (exception == NULL || !PyErr_GivenExceptionMatches(exception, state.CancelledError)) {
            Py_XSETREF(exception, future_cancelled_error((Future *)task));
            if (exception == NULL) {
                return throw_if_out_of_memory(task);
            }
        }
        task->must_cancel = 0;
    }
    Py_CLEAR(task->waiter);
    /* Read at each step: greenback swaps it. */
    PyObject *coroutine = new_ref_or_none(task->coroutine);
    PyObject *value;
    PySendResult outcome = likely(exception == NULL) ? PyIter_Send(coroutine, Py_None, &value)
                                                     : throw_into(coroutine, exception, &value);
    Py_XDECREF(exception);
    Py_DECREF(coroutine);
    if (unlikely(outcome == PYGEN_ERROR)) {
        return finish_with_exception(task);
    }
    int status = outcome == PYGEN_NEXT ? suspend(task, value) : finish_with_result(task, value);
    Py_DECREF(value);
    return status;
}

static COLD int
step_in_cpython(Task *task, PyObject *exception)
{
    PyObject *step = step_new_callable(task, exception);
    if (step == NULL) {
        return -1;
    }
    int status = discard_result(PyObject_CallNoArgs(step));
    Py_DECREF(step);
    return status;
}

static inline int
step(Loop *loop, Task *task, PyObject *exception)
{
    if (unlikely(task->loop == NULL)) {
        PyErr_SetString(PyExc_RuntimeError, "uninitialized Task object");
        return -1;
    }
    if (unlikely(task->state != FUTURE_PENDING || task->loop != (PyObject *)loop)) {
        return step_in_cpython(task, exception); /* which knows what to say */
    }
    shared_add(loop->stats.task_steps, 1);
    if (registry_enter((PyObject *)loop, task) < 0) {
        return throw_if_out_of_memory(task);
    }
    int status = advance(task, exception);
    return registry_leave((PyObject *)loop, task) < 0 ? -1 : status;
}

static int
run_step(Loop *loop, PyObject *task, PyObject *exception)
{
    int status;
    WITH_OBJECT_LOCKED(task, status = step(loop, (Task *)task, exception));
    return status;
}

const Job step_job = {.run = run_step, .kind = JOB_TASK};

static inline int
leave_future(Task *task, Future *future, bool is_exact, PyObject **exception)
{
    if (registry_remove_waiter(future, task) < 0) {
        return -1;
    }
    return is_exact ? future_take_exception(future, exception) : 0;
}

static int
run_wakeup(Loop *loop, PyObject *task, PyObject *future)
{
    PyObject *exception = NULL;
    bool is_exact = future_is_exact(future) && ((Future *)future)->state != FUTURE_PENDING;
    int status = 0;
    if (likely(is_exact) || PyObject_TypeCheck(future, layout.StockFuture)) {
        WITH_OBJECT_LOCKED(
            future, status = leave_future((Task *)task, (Future *)future, is_exact, &exception));
    }
    if (unlikely(!is_exact) && status == 0) {
        status = discard_result(call_method(STR(result), future));
    }
    if (unlikely(status < 0)) {
        exception = PyErr_GetRaisedException();
    }
    status = run_step(loop, task, exception);
    Py_XDECREF(exception);
    return status;
}

const Job wake_job = {.run = run_wakeup, .kind = JOB_TASK};

#if PYTHON_3_12
int
step_eagerly(PyObject *object)
{
    Task *task = (Task *)object;
    PyObject *loop = Py_NewRef(task->loop), *context = Py_NewRef(task->context);
    PyObject *previous = registry_begin_eager(loop, task);
    int status = -1;
    if (previous != NULL) {
        if (PyContext_Enter(context) == 0) {
            WITH_OBJECT_LOCKED(task, status = advance(task, NULL));
            status = PyContext_Exit(context) < 0 ? -1 : status;
        }
        PyObject *exception = status < 0 ? PyErr_GetRaisedException() : NULL;
        registry_end_eager(loop, task, previous);
        status = error_restore(exception);
    }
    if (task->state != FUTURE_PENDING) {
        /* None, not NULL as in CPython, whose get_coro() crashes on that before 3.12.2. */
        Py_XSETREF(task->coroutine, Py_NewRef(Py_None));
    }
    Py_DECREF(context);
    Py_DECREF(loop);
    return status;
}
#endif

int
step_or_call(Loop *loop, PyObject *callback, PyObject **args, Py_ssize_t nargs)
{
    if (callback == state.set_result_unless_cancelled && nargs == 2 &&
        Py_IS_TYPE(args[0], layout.Future) && ((Future *)args[0])->state != FUTURE_FINISHED) {
        return future_resolve(args[0], args[1]);
    }
    if (nargs == 0 && Py_IS_TYPE(callback, layout.StockStep) &&
        ((StockStep *)callback)->task != NULL) {
        StockStep *stock = (StockStep *)callback;
        return run_step(loop, (PyObject *)stock->task, stock->exception);
    }
    Task *task = nargs == 1 ? step_woken_task(callback, args[0]) : NULL;
    if (task != NULL) {
        return run_wakeup(loop, (PyObject *)task, args[0]);
    }
    return discard_result(
        PyObject_Vectorcall(callback, args, (size_t)nargs | PY_VECTORCALL_ARGUMENTS_OFFSET, NULL));
}
