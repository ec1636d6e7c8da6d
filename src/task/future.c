#include "task/future.h"

#include "cpython/patched.h"
#include "cpython/registry.h"
#include "cpython/subclass.h"
#include "support/calls.h"
#include "task/await.h"
#include "task/lifetime.h"
#include "task/step.h"

/* `loop.call_soon(callback, future, context=context)`, without the Handle where possible. */
static inline int
schedule_callback(Future *self, PyObject *callback, PyObject *context)
{
    PyObject *future = (PyObject *)self;
    Loop *loop = as_plain_loop(self->loop);
    if (likely(loop != NULL && PyContext_CheckExact(context))) {
        Task *task = step_woken_task(callback, future);
        return task != NULL ? loop_push(loop, &wake_job, (PyObject *)task, future, context)
                            : loop_push(loop, &callback_job, callback, future, context);
    }
    callback = step_callable(callback, future);
    if (callback == NULL) {
        return -1;
    }
    PyObject *args[] = {new_ref_or_none(self->loop), callback, future, Py_NewRef(context)};
    PyObject *handle = PyObject_VectorcallMethod(STR(call_soon), args, 3, state.context_keyword);
    Py_DECREF(args[0]);
    Py_DECREF(args[3]);
    Py_DECREF(callback);
    return discard_result(handle);
}

static int
schedule_callbacks(Future *self)
{
    PyObject *first = self->first_callback, *context = self->first_context;
    PyObject *later = self->later_callbacks;
    self->first_callback = self->first_context = self->later_callbacks = NULL;
    int status = registry_note_done(self);
    if (first != NULL) {
        status = status < 0 ? -1 : schedule_callback(self, first, context);
        Py_DECREF(first);
        Py_DECREF(context);
    }
    if (unlikely(later != NULL)) {
        for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(later); i++) {
            /* Some patch releases hand this very list out as `_callbacks`. */
            PyObject *pair = Py_NewRef(PyList_GET_ITEM(later, i));
            if (PyTuple_Check(pair) && PyTuple_GET_SIZE(pair) == 2) {
                status =
                    schedule_callback(self, PyTuple_GET_ITEM(pair, 0), PyTuple_GET_ITEM(pair, 1));
            }
            Py_DECREF(pair);
        }
        Py_DECREF(later);
    }
    return status;
}

static inline int
check_initialized(Future *self)
{
    if (unlikely(self->loop == NULL)) {
        PyErr_SetString(PyExc_RuntimeError, "Future object is not initialized.");
        return -1;
    }
    return 0;
}

static inline int
check_pending(Future *self)
{
    if (unlikely(self->state != FUTURE_PENDING)) {
        PyErr_SetString(state.InvalidStateError, "invalid state");
        return -1;
    }
    return check_initialized(self);
}

int
future_set_result(Future *future, PyObject *result)
{
    if (check_pending(future) < 0) {
        return -1;
    }
    future->result = Py_NewRef(result);
    future->state = FUTURE_FINISHED;
    return schedule_callbacks(future);
}

int
future_set_exception(Future *future, PyObject *exception)
{
    if (check_pending(future) < 0) {
        return -1;
    }
    future->exception = Py_NewRef(exception);
    future->exception_traceback = PyException_GetTraceback(exception);
    future->state = FUTURE_FINISHED;
    if (schedule_callbacks(future) < 0) {
        return -1;
    }
    future->log_exception = future->exception != NULL;
    return 0;
}

int
future_set_cancelled(Future *future, PyObject *message)
{
    if (check_pending(future) < 0) {
        return -1;
    }
    future->log_exception = 0;
    future->state = FUTURE_CANCELLED;
    Py_XSETREF(future->cancel_message, Py_XNewRef(message));
    return schedule_callbacks(future);
}

int
future_add_callback(Future *future, PyObject *callback, PyObject *context)
{
    if (future->state != FUTURE_PENDING) {
        return schedule_callback(future, callback, context);
    }
    if (likely(future->first_callback == NULL && future->later_callbacks == NULL)) {
        future->first_callback = Py_NewRef(callback);
        future->first_context = Py_NewRef(context);
        return 0;
    }
    PyObject *pair = PyTuple_Pack(2, callback, context);
    PyObject *list = pair == NULL ? NULL : PyList_New(0);
    int status = -1;
    if (list != NULL) { /* Allocating may have run finalizers, so look again. */
        if (future->later_callbacks == NULL) {
            future->later_callbacks = Py_NewRef(list);
        }
        status = PyList_Append(future->later_callbacks, pair);
    }
    Py_XDECREF(list);
    Py_XDECREF(pair);
    return (status == 0 && future->state != FUTURE_PENDING) ? schedule_callbacks(future) : status;
}

int
future_add_callback_here(Future *future, PyObject *callback)
{
    PyObject *context = PyContext_CopyCurrent();
    if (context == NULL) {
        return -1;
    }
    int status = future_add_callback(future, callback, context);
    Py_DECREF(context);
    return status;
}

PyObject *
future_cancelled_error(Future *future)
{
    PyObject *error = future->cancelled_error;
    if (error != NULL) {
        future->cancelled_error = NULL;
        return error;
    }
    PyObject *message = Py_XNewRef(null_if_none(future->cancel_message));
    error = PyObject_Vectorcall(state.CancelledError, &message, message != NULL, NULL);
    Py_XDECREF(message);
    return error;
}

int
future_take_exception(Future *future, PyObject **exception)
{
    if (unlikely(future->state == FUTURE_CANCELLED)) {
        *exception = future_cancelled_error(future);
        return *exception == NULL ? -1 : 0;
    }
    future->log_exception = 0;
    *exception = Py_XNewRef(future->exception);
    if (likely(*exception == NULL)) {
        return 0;
    }
    /* Each await starts from the same traceback (python/cpython#90082 and #154791). */
    PyObject *traceback = new_ref_or_none(future->exception_traceback);
    int status = PyException_SetTraceback(*exception, traceback);
    Py_DECREF(traceback);
    if (status < 0) {
        Py_CLEAR(*exception);
    }
    return status;
}

PyObject *
future_result(Future *future)
{
    if (unlikely(future->state == FUTURE_PENDING || future->loop == NULL)) {
        return call_inherited(state.StockFuture, STR(result), (PyObject *)future, NULL, 0, NULL);
    }
    PyObject *exception;
    if (future_take_exception(future, &exception) < 0) {
        return NULL;
    }
    if (likely(exception == NULL)) {
        return new_ref_or_none(future->result);
    }
    PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_DECREF(exception);
    return NULL;
}

static int
settle_by_method(PyObject *future, PyObject *method, PyObject *value)
{
    int done = result_is_true(call_method(STR(done), future));
    return done == 0 ? discard_result(call_method(method, future, value)) : status_of(done);
}

int
future_resolve(PyObject *future, PyObject *result)
{
    if (unlikely(!Py_IS_TYPE(future, layout.Future))) {
        return settle_by_method(future, STR(set_result), result);
    }
    Future *self = (Future *)future;
    int status;
    WITH_OBJECT_LOCKED(
        future, status = self->state == FUTURE_PENDING ? future_set_result(self, result) : 0);
    return status;
}

int
future_reject(PyObject *future, PyObject *exception)
{
    return settle_by_method(future, STR(set_exception), exception);
}

static PyObject *
Loop_create_future(PyObject *self, PyObject *unused)
{
    Loop *loop = (Loop *)self;
    if (patched(FAST_CREATE_FUTURE)) {
        return call_inherited(state.SelectorEventLoop, STR(create_future), self, NULL, 0, NULL);
    }
    if (unlikely(!layout.verified || !loop_is_plain(loop))) {
        return PyObject_Vectorcall((PyObject *)state.Future, &self, 0, state.loop_keyword);
    }
    Future *future = future_allocate(layout.Future);
    if (future != NULL) {
        future->loop = Py_NewRef(self);
    }
    return (PyObject *)future;
}

PyObject *
future_create(Loop *loop)
{
    if (loop_gives_way(loop, FAST_CREATE_FUTURE)) {
        return call_method(STR(create_future), (PyObject *)loop);
    }
    return Loop_create_future((PyObject *)loop, NULL);
}

PyMethodDef future_loop_methods[] = {
    {"create_future", Loop_create_future, METH_NOARGS,
     "create_future($self, /)\n--\n\nCreate a Future that belongs to this loop."},
    {0},
};

/* The methods that programs call most. The rest, and odd cases of these, are CPython's. */

static PyObject *
Future_result(Future *self, PyObject *unused)
{
    return future_result(self);
}
LOCKED_METHOD(Future_result)

static PyObject *
Future_exception(Future *self, PyObject *unused)
{
    if (unlikely(self->state != FUTURE_FINISHED || self->loop == NULL)) {
        return call_inherited(state.StockFuture, STR(exception), (PyObject *)self, NULL, 0, NULL);
    }
    self->log_exception = 0;
    return new_ref_or_none(self->exception);
}
LOCKED_METHOD(Future_exception)

static PyObject *
Future_done(Future *self, PyObject *unused)
{
    return PyBool_FromLong(self->state != FUTURE_PENDING && self->loop != NULL);
}
LOCKED_METHOD(Future_done)

static PyObject *
Future_cancelled(Future *self, PyObject *unused)
{
    return PyBool_FromLong(self->state == FUTURE_CANCELLED && self->loop != NULL);
}
LOCKED_METHOD(Future_cancelled)

static PyObject *
Future_get_loop(Future *self, PyObject *unused)
{
    /* Without the GIL, all_tasks() may meet a task that another thread's collection has cleared.
     * It asks a subclass for its loop, where it would read a stock task's empty field. */
    if (unlikely(self->loop == NULL) && PyObject_TypeCheck(self, layout.StockTask) &&
        registry_links_to((Task *)self)) {
        Py_RETURN_NONE;
    }
    return check_initialized(self) < 0 ? NULL : Py_NewRef(self->loop);
}
LOCKED_METHOD(Future_get_loop)

static PyObject *
Future_add_done_callback(Future *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    bool has_context = kwnames != NULL && PyTuple_GET_SIZE(kwnames) == 1 &&
                       PyTuple_GET_ITEM(kwnames, 0) == STR(context);
    if (unlikely(nargs != 1 || (kwnames != NULL && !has_context) || self->loop == NULL)) {
        return call_inherited(state.StockFuture, STR(add_done_callback), (PyObject *)self, args,
                              nargs, kwnames);
    }
    return none_or_error(has_context ? future_add_callback(self, args[0], args[1])
                                     : future_add_callback_here(self, args[0]));
}
LOCKED_KEYWORD_METHOD(Future_add_done_callback)

static PyObject *
Future_set_result(Future *self, PyObject *result)
{
    return none_or_error(future_set_result(self, result));
}
LOCKED_METHOD(Future_set_result)

/* Before CPython's code sees the callbacks, a task that stands for its wake-up becomes one. */
static int
expose_callbacks(Future *self)
{
    if (self->first_callback == NULL) {
        return 0;
    }
    PyObject *stored = Py_NewRef(self->first_callback);
    PyObject *callable = step_callable(stored, (PyObject *)self);
    if (callable != NULL && self->first_callback == stored) {
        Py_SETREF(self->first_callback, Py_NewRef(callable));
    }
    Py_DECREF(stored);
    return discard_result(callable);
}

static PyObject *
Future_set_exception(Future *self, PyObject *exception)
{
    if (PyExceptionInstance_Check(exception) &&
        !PyErr_GivenExceptionMatches(exception, PyExc_StopIteration)) {
        return none_or_error(future_set_exception(self, exception));
    }
    if (expose_callbacks(self) < 0) {
        return NULL;
    }
    return call_inherited(state.StockFuture, STR(set_exception), (PyObject *)self, &exception, 1,
                          NULL);
}
LOCKED_METHOD(Future_set_exception)

static PyObject *
Future_cancel(Future *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    static const Signature signature = {"cancel", {&STR(msg)}, 1, .positional = 1};
    PyObject *message;
    if (parse_arguments(&signature, args, nargs, kwnames, &message) < 0 ||
        check_initialized(self) < 0) {
        return NULL;
    }
    self->log_exception = 0;
    if (self->state != FUTURE_PENDING) {
        return Py_NewRef(Py_False);
    }
    return future_set_cancelled(self, message) < 0 ? NULL : Py_NewRef(Py_True);
}
LOCKED_KEYWORD_METHOD(Future_cancel)

static PyObject *
get_callbacks(PyObject *self, void *unused)
{
    int status;
    WITH_OBJECT_LOCKED(self, status = expose_callbacks((Future *)self));
    PyObject *inherited = status < 0 ? NULL : PyObject_GetAttr(state.StockFuture, STR(_callbacks));
    if (inherited != NULL) {
        Py_SETREF(inherited, PyObject_CallMethod(inherited, "__get__", "O", self));
    }
    return inherited;
}

PyMethodDef future_shared_methods[] = {
    {"result", Future_result_locked, METH_NOARGS,
     "result($self, /)\n--\n\nReturn the result, or raise the exception, of a done future."},
    {"exception", Future_exception_locked, METH_NOARGS,
     "exception($self, /)\n--\n\nReturn the exception of a done future, or None."},
    {"done", Future_done_locked, METH_NOARGS,
     "done($self, /)\n--\n\nWhether it has a result or an exception, or was cancelled."},
    {"cancelled", Future_cancelled_locked, METH_NOARGS,
     "cancelled($self, /)\n--\n\nWhether it was cancelled."},
    {"get_loop", Future_get_loop_locked, METH_NOARGS,
     "get_loop($self, /)\n--\n\nThe loop that it belongs to."},
    {"add_done_callback", AS_METHOD(Future_add_done_callback_locked), METH_FASTCALL | METH_KEYWORDS,
     "add_done_callback($self, fn, /, *, context=<unrepresentable>)\n--\n\n"
     "Have the loop call fn(future) once it is done."},
    {0},
};

static PyMethodDef future_methods[] = {
    {"set_result", Future_set_result_locked, METH_O,
     "set_result($self, result, /)\n--\n\nFinish a pending future with a result."},
    {"set_exception", Future_set_exception_locked, METH_O,
     "set_exception($self, exception, /)\n--\n\nFinish a pending future with an exception."},
    {"cancel", AS_METHOD(Future_cancel_locked), METH_FASTCALL | METH_KEYWORDS,
     "cancel($self, /, msg=None)\n--\n\nCancel it if it is pending, and return whether it was."},
    {0},
};

PyGetSetDef future_getsets[] = {
    {.name = "_callbacks", .get = get_callbacks},
    {0},
};

int
future_init_type(void)
{
    PyType_Slot slots[] = {
        {Py_tp_doc, "Future(*, loop=None)\n--\n\nasyncio.Future, with shortcuts on aioev's loop."},
        {Py_tp_dealloc, future_dealloc},
        {Py_tp_methods, future_methods},
        {Py_tp_getset, future_getsets},
        {Py_tp_iter, await_future},
        {Py_am_await, await_future},
        {0},
    };
    PyType_Spec spec = {
        .name = "aioev.Future",
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_IMMUTABLETYPE,
        .slots = slots,
    };
    layout.Future = (PyTypeObject *)PyType_FromSpecWithBases(&spec, state.StockFuture);
    if (layout.Future == NULL) {
        return -1;
    }
    stop_counting_references(layout.Future);
    state.Future = layout.Future;
    return subclass_add_methods(layout.Future, future_shared_methods);
}
