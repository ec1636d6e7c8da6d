#include "loop/schedule.h"

#include "support/calls.h"
#include "task/step.h"

static COLD int
check_in_debug_mode(Loop *loop, PyObject *callback, PyObject *method)
{
    if (method != STR(call_soon_threadsafe) &&
        discard_result(call_method(STR(_check_thread), (PyObject *)loop)) < 0) {
        return -1;
    }
    return discard_result(call_method(STR(_check_callback), (PyObject *)loop, callback, method));
}

static inline Handle *
checked_handle(PyTypeObject *type, Loop *loop, PyObject *method, PyObject *callback,
               PyObject *const *args, Py_ssize_t nargs, PyObject *context)
{
    if (loop_check_open(loop) < 0 ||
        (unlikely(loop->debug) && check_in_debug_mode(loop, callback, method) < 0)) {
        return NULL;
    }
    return handle_new(type, loop, callback, args, nargs, context);
}

static inline PyObject *
call_soon(PyTypeObject *type, Loop *loop, PyObject *method, PyObject *callback,
          PyObject *const *args, Py_ssize_t nargs, PyObject *context)
{
    callback = step_callable(callback, nargs == 1 ? args[0] : NULL);
    if (callback == NULL) {
        return NULL;
    }
    Handle *handle = checked_handle(type, loop, method, callback, args, nargs, context);
    Py_DECREF(callback);
    if (handle != NULL && loop_push(loop, &handle_job, (PyObject *)handle, NULL, NULL) < 0) {
        Py_CLEAR(handle);
    }
    return (PyObject *)handle;
}

/* The method of asyncio's class, as the program has changed it. It fills the queues through the
 * views of views.h. */
static COLD PyObject *
give_way(Loop *loop, PyObject *method, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    return call_inherited(state.SelectorEventLoop, method, (PyObject *)loop, args, nargs, kwnames);
}

/* CPython's own Future.set_result() passes on a task that stands for its wake-up as it finds it. */
static COLD PyObject *
give_way_in_call_soon(Loop *loop, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    if (nargs != 2 || kwnames == NULL || PyTuple_GET_SIZE(kwnames) != 1) {
        return give_way(loop, STR(call_soon), args, nargs, kwnames);
    }
    PyObject *real[] = {step_callable(args[0], args[1]), args[1], args[2]};
    PyObject *handle = real[0] == NULL ? NULL : give_way(loop, STR(call_soon), real, 2, kwnames);
    Py_XDECREF(real[0]);
    return handle;
}

static PyObject *
Loop_call_soon(Loop *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    if (patched(FAST_CALL_SOON) || loop_gives_way(self, FAST_NEW_HANDLE)) {
        return give_way_in_call_soon(self, args, nargs, kwnames);
    }
    static const Signature signature = {
        "call_soon", {&STR(callback), &STR(context)}, 2, .required = 1, .positional = 1, true};
    PyObject *values[2];
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0) {
        return NULL;
    }
    return call_soon(state.Handle, self, STR(call_soon), values[0], args + 1, Py_MAX(nargs - 1, 0),
                     values[1]);
}

static inline void
wake(Loop *loop)
{
    lock_acquire(&loop->lock);
    poller_wake(loop);
    lock_release(&loop->lock);
}

/* asyncio's version alone would not do: it writes to a socket that only signals need watched. */
static PyObject *
Loop_write_to_self(PyObject *self, PyObject *unused)
{
    Loop *loop = (Loop *)self;
    wake(loop);
    return patched(FAST_WAKE) ? give_way(loop, STR(_write_to_self), NULL, 0, NULL)
                              : Py_NewRef(Py_None);
}

static PyObject *
Loop_call_soon_threadsafe(Loop *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    if (patched(FAST_CALL_SOON_THREADSAFE) || loop_gives_way(self, FAST_NEW_HANDLE | FAST_WAKE)) {
        return give_way(self, STR(call_soon_threadsafe), args, nargs, kwnames);
    }
    static const Signature signature = {"call_soon_threadsafe",
                                        {&STR(callback), &STR(context)},
                                        2,
                                        .required = 1,
                                        .positional = 1,
                                        true};
    PyObject *values[2];
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0) {
        return NULL;
    }
    PyObject *handle = call_soon(state.ThreadSafeHandle, self, STR(call_soon_threadsafe), values[0],
                                 args + 1, Py_MAX(nargs - 1, 0), values[1]);
    if (handle != NULL) {
        wake(self);
    }
    return handle;
}

PyObject *
schedule_at(Loop *loop, double when, PyObject *callback, PyObject *const *args, Py_ssize_t nargs,
            PyObject *context)
{
    Handle *handle =
        checked_handle(state.TimerHandle, loop, STR(call_at), callback, args, nargs, context);
    if (handle == NULL) {
        return NULL;
    }
    handle->when = when;
    lock_acquire(&loop->lock);
    bool added = timers_add(&loop->timers, handle);
    lock_release(&loop->lock);
    if (!added) {
        Py_DECREF(handle);
        return PyErr_NoMemory();
    }
    return (PyObject *)handle;
}

static PyObject *
Loop_call_at(Loop *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    if (patched(FAST_CALL_AT) || loop_gives_way(self, FAST_NEW_TIMER)) {
        return give_way(self, STR(call_at), args, nargs, kwnames);
    }
    static const Signature signature = {
        "call_at", {&STR(when), &STR(callback), &STR(context)}, 3, .required = 2, .positional = 2,
        true};
    PyObject *values[3];
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0) {
        return NULL;
    }
    if (values[0] == Py_None) {
        return PyErr_Format(PyExc_TypeError, "when cannot be None");
    }
    double when = PyFloat_AsDouble(values[0]);
    if (when == -1 && PyErr_Occurred()) {
        return NULL;
    }
    PyObject *timer = schedule_at(self, when, values[1], args + 2, Py_MAX(nargs - 2, 0), values[2]);
    if (timer != NULL) {
        ((Handle *)timer)->when_is_int = PyLong_Check(values[0]);
    }
    return timer;
}

/* `loop.method(time, callback, *args, context=context)` through Python, for an override. */
static COLD PyObject *
call_timer_method(Loop *loop, PyObject *method, PyObject *time, PyObject *callback,
                  PyObject *const *args, Py_ssize_t nargs, PyObject *context)
{
    PyObject **stack = PyMem_New(PyObject *, (size_t)nargs + 4);
    if (stack == NULL) {
        return PyErr_NoMemory();
    }
    stack[0] = (PyObject *)loop;
    stack[1] = time;
    stack[2] = callback;
    for (Py_ssize_t i = 0; i < nargs; i++) {
        stack[3 + i] = args[i];
    }
    stack[3 + nargs] = context;
    PyObject *handle = PyObject_VectorcallMethod(method, stack, (size_t)nargs + 3,
                                                 context == NULL ? NULL : state.context_keyword);
    PyMem_Free((void *)stack);
    return handle;
}

static PyObject *
call_later(Loop *loop, PyObject *delay, PyObject *callback, PyObject *const *args, Py_ssize_t nargs,
           PyObject *context)
{
    if (unlikely(delay == Py_None)) {
        return PyErr_Format(PyExc_TypeError, "delay must not be None");
    }
    if (likely(PyFloat_CheckExact(delay) || PyLong_CheckExact(delay)) &&
        !loop_gives_way(loop, FAST_CALL_AT | FAST_TIME | FAST_NEW_TIMER)) {
        double seconds =
            PyFloat_CheckExact(delay) ? PyFloat_AS_DOUBLE(delay) : PyLong_AsDouble(delay);
        double now;
        if ((seconds == -1 && PyErr_Occurred()) || loop_time(loop, &now) < 0) {
            return NULL;
        }
        return schedule_at(loop, now + seconds, callback, args, nargs, context);
    }
    PyObject *when = call_method(STR(time), (PyObject *)loop);
    if (when != NULL) {
        Py_SETREF(when, PyNumber_Add(when, delay));
    }
    if (when == NULL) {
        return NULL;
    }
    PyObject *handle = call_timer_method(loop, STR(call_at), when, callback, args, nargs,
                                         context == NULL ? Py_None : context);
    Py_DECREF(when);
    return handle;
}

PyObject *
schedule_later(Loop *loop, PyObject *delay, PyObject *callback, PyObject *const *args,
               Py_ssize_t nargs, PyObject *context)
{
    if (loop_gives_way(loop, FAST_CALL_LATER)) {
        return call_timer_method(loop, STR(call_later), delay, callback, args, nargs, context);
    }
    return call_later(loop, delay, callback, args, nargs, context);
}

static PyObject *
Loop_call_later(Loop *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    if (patched(FAST_CALL_LATER)) {
        return give_way(self, STR(call_later), args, nargs, kwnames);
    }
    static const Signature signature = {"call_later",
                                        {&STR(delay), &STR(callback), &STR(context)},
                                        3,
                                        .required = 2,
                                        .positional = 2,
                                        true};
    PyObject *values[3];
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0) {
        return NULL;
    }
    return call_later(self, values[0], values[1], args + 2, Py_MAX(nargs - 2, 0), values[2]);
}

PyMethodDef schedule_methods[] = {
    {"call_soon", AS_METHOD(Loop_call_soon), METH_FASTCALL | METH_KEYWORDS,
     "call_soon($self, /, callback, *args, context=None)\n--\n\n"
     "Run a callback in the next turn, after those already queued."},
    {"call_soon_threadsafe", AS_METHOD(Loop_call_soon_threadsafe), METH_FASTCALL | METH_KEYWORDS,
     "call_soon_threadsafe($self, /, callback, *args, context=None)\n--\n\n"
     "call_soon() for use from any thread."},
    {"call_at", AS_METHOD(Loop_call_at), METH_FASTCALL | METH_KEYWORDS,
     "call_at($self, /, when, callback, *args, context=None)\n--\n\n"
     "Run a callback once time() reaches `when`."},
    {"call_later", AS_METHOD(Loop_call_later), METH_FASTCALL | METH_KEYWORDS,
     "call_later($self, /, delay, callback, *args, context=None)\n--\n\n"
     "Run a callback after `delay` seconds."},
    {"_write_to_self", Loop_write_to_self, METH_NOARGS, NULL},
    {0},
};
