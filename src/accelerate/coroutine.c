/* It runs a C version's start() and resume(). Whenever those decline, or a program does something
 * unusual to it before it starts, it makes asyncio's coroutine and forwards everything to that. */
#include "accelerate/coroutine.h"

#include "accelerate/futures.h"
#include "accelerate/stock_coroutine.h"
#include "cpython/returning.h"
#include "support/pool.h"

PyTypeObject *CoroutineType;
static Pool spare_coroutines;

PyObject *
coroutine_new(Shortcut *shortcut, PyObject *const *args, Py_ssize_t nargs)
{
    assert(nargs <= MAX_ARGUMENTS);
    Coroutine *self = pool_take(&spare_coroutines, CoroutineType);
    if (self == NULL) {
        self = PyObject_GC_New(Coroutine, CoroutineType);
    }
    if (self == NULL) {
        return NULL;
    }
    self->shortcut = (Shortcut *)Py_NewRef(shortcut);
    for (Py_ssize_t i = 0; i < MAX_ARGUMENTS; i++) {
        self->args[i] = i < nargs ? Py_NewRef(args[i]) : NULL;
    }
    self->nargs = (uint8_t)nargs;
    self->finalized = self->is_iterator = false;
    self->frame_state = CLOSED_FRAME_STATE;
    self->progress = CREATED;
    self->waiter = self->timer = self->stock = self->stop = self->weak_references = NULL;
    PyObject_GC_Track(self);
    return (PyObject *)self;
}

static inline PySendResult
send_to_stock(Coroutine *self, PyObject *value, PyObject **result)
{
    PyObject *stock = Py_NewRef(self->stock);
    PySendResult status = PyIter_Send(stock, value, result);
    Py_DECREF(stock);
    return status;
}

static PyObject *
call_stock(Coroutine *self, PyObject *method, PyObject *const *args, Py_ssize_t nargs)
{
    PyObject *bound = PyObject_GetAttr(self->stock, method);
    if (bound != NULL) {
        Py_SETREF(bound, PyObject_Vectorcall(bound, args, (size_t)nargs, NULL));
    }
    return bound;
}

/* As in any coroutine (PEP 479): a StopIteration that got out would pass for a return. */
static COLD void
disarm_stop_iteration(void)
{
    if (PyErr_ExceptionMatches(PyExc_StopIteration)) {
        PyObject *cause = PyErr_GetRaisedException();
        PyErr_SetString(PyExc_RuntimeError, "coroutine raised StopIteration");
        PyObject *error = PyErr_GetRaisedException();
        PyException_SetContext(error, Py_NewRef(cause));
        PyException_SetCause(error, cause);
        PyErr_SetRaisedException(error);
    }
}

static COLD PyObject *
refuse(Coroutine *self)
{
    if (self->progress == RUNNING) {
        return PyErr_Format(PyExc_ValueError, "coroutine already executing");
    }
    return PyErr_Format(PyExc_RuntimeError, "cannot reuse already awaited coroutine");
}

/* What `await waiter` does before it suspends. */
static inline int
mark_awaited(PyObject *waiter)
{
    if (unlikely(!future_is_exact(waiter))) {
        return PyObject_SetAttr(waiter, STR(_asyncio_future_blocking), Py_True);
    }
    WITH_OBJECT_LOCKED(waiter, ((Future *)waiter)->blocking = 1);
    return 0;
}

/* What it does when it wakes. */
static inline PyObject *
awaited_value(PyObject *waiter)
{
    int progress = future_state(waiter);
    if (unlikely(progress == FUTURE_PENDING)) {
        return PyErr_Format(PyExc_RuntimeError, "await wasn't used with future");
    }
    return progress < 0 ? NULL : future_value(waiter);
}

static inline PySendResult
conclude(Coroutine *self, Attempt *attempt, Outcome outcome, PyObject **result)
{
    if (outcome == RETURNED) {
        if (self->shortcut->version->drops_result) {
            Py_CLEAR(attempt->result);
        }
        *result = attempt->result != NULL ? attempt->result : Py_NewRef(Py_None);
        coroutine_retire(self, NULL);
        return PYGEN_RETURN;
    }
    if (outcome == WAITING && (self->waiter == NULL || mark_awaited(self->waiter) == 0)) {
        *result = new_ref_or_none(self->waiter);
        self->progress = SUSPENDED;
        return PYGEN_NEXT;
    }
    Py_XDECREF(attempt->result);
    if (outcome == DECLINED && stock_coroutine_take_over(self) == 0) {
        return send_to_stock(self, Py_None, result);
    }
    disarm_stop_iteration();
    coroutine_retire(self, NULL);
    return PYGEN_ERROR;
}

static inline PySendResult
start(Coroutine *self, PyObject **result)
{
    assert(self->waiter == NULL && self->timer == NULL);
    Attempt attempt;
    attempt_init(&attempt, self->shortcut, self->args, self->nargs);
    self->progress = RUNNING;
    Outcome outcome = shortcut_start(self->shortcut, &attempt);
    self->waiter = attempt.waiter;
    self->timer = attempt.timer;
    return conclude(self, &attempt, outcome, result);
}

/* End the wait with `error`, which is stolen, or if that is NULL with the waiter's outcome. */
static PySendResult
resume(Coroutine *self, PyObject *error, PyObject **result)
{
    assert(self->shortcut->version->resume != NULL);
    Attempt attempt;
    attempt_init(&attempt, self->shortcut, self->args, self->nargs);
    attempt.waiter = self->waiter;
    attempt.timer = self->timer;
    self->progress = RUNNING;
    if (error == NULL && attempt.waiter != NULL) {
        attempt.result = awaited_value(attempt.waiter);
        error = likely(attempt.result != NULL) ? NULL : PyErr_GetRaisedException();
    } else if (attempt.waiter != NULL && PyErr_GivenExceptionMatches(error, PyExc_StopIteration)) {
        /* It passes through the future's iterator, so the await takes it for a result. */
        attempt.result = new_ref_or_none(((PyStopIterationObject *)error)->value);
        Py_CLEAR(error);
    }
    Outcome outcome = self->shortcut->version->resume(&attempt, error);
    if (unlikely(error != NULL)) {
        error_restore(error);
        outcome = FAILED;
    }
    if (outcome == RESTARTED) {
        Py_XDECREF(attempt.result);
        Py_CLEAR(self->waiter);
        return start(self, result);
    }
    return conclude(self, &attempt, outcome, result);
}

static inline PySendResult
advance(Coroutine *self, PyObject *value, PyObject **result)
{
    *result = NULL;
    switch (self->progress) {
    case CREATED:
        if (likely(value == Py_None)) {
            return start(self, result);
        }
        return stock_coroutine_take_over(self) < 0 ? PYGEN_ERROR
                                                   : send_to_stock(self, value, result);
    case SUSPENDED:
        return resume(self, NULL, result);
    case DELEGATED:
        return send_to_stock(self, value, result);
    default:
        refuse(self);
        return PYGEN_ERROR;
    }
}

static PySendResult
Coroutine_am_send(PyObject *self, PyObject *value, PyObject **result)
{
    PySendResult status;
    WITH_OBJECT_LOCKED(self, status = advance((Coroutine *)self, value, result));
    return status;
}

static PyObject *
Coroutine_next(PyObject *self)
{
    PyObject *result;
    if (Coroutine_am_send(self, Py_None, &result) != PYGEN_RETURN) {
        return result;
    }
    /* The only reference is that of an `await` expression, which now ends. */
    if (likely(is_only_reference(self) && ((Coroutine *)self)->progress == CLOSED)) {
        ((Coroutine *)self)->stop = return_reusing_stop(result);
        return NULL;
    }
    return return_from_next(result);
}

static PyObject *
Coroutine_send(PyObject *self, PyObject *value)
{
    PyObject *result;
    PySendResult status = Coroutine_am_send(self, value, &result);
    return status == PYGEN_RETURN ? return_from_send(result) : result;
}

/* The exception that `throw(*args)` stands for. A real coroutine knows all its forms. */
static PyObject *
thrown_exception(Coroutine *self, PyObject *const *args, Py_ssize_t nargs)
{
    if (likely(nargs == 1 && PyExceptionInstance_Check(args[0]))) {
        return Py_NewRef(args[0]);
    }
    PyObject *stock = stock_coroutine_new(self);
    if (stock != NULL) {
        if (discard_result(call_inherited((PyObject *)&PyCoro_Type, STR(throw), stock, args, nargs,
                                          NULL)) == 0) {
            PyErr_BadInternalCall();
        }
        stock_coroutine_discard(stock);
    }
    return PyErr_GetRaisedException();
}

static PyObject *
Coroutine_throw(Coroutine *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    if (kwnames != NULL) {
        return PyErr_Format(PyExc_TypeError, "coroutine.throw() takes no keyword arguments");
    }
    if (self->progress == SUSPENDED) {
        PyObject *result = NULL;
        self->progress = RUNNING;
        PySendResult status = resume(self, thrown_exception(self, args, nargs), &result);
        return status == PYGEN_RETURN ? return_from_send(result) : result;
    }
    if (self->progress == CREATED && stock_coroutine_take_over(self) < 0) {
        return NULL;
    }
    return self->progress == DELEGATED ? call_stock(self, STR(throw), args, nargs) : refuse(self);
}
LOCKED_KEYWORD_METHOD(Coroutine_throw)

static PyObject *
Coroutine_close(Coroutine *self, PyObject *unused)
{
    if (self->progress == DELEGATED) {
        return call_stock(self, STR(close), NULL, 0);
    }
    if (self->progress == RUNNING) {
        return refuse(self);
    }
    if (self->progress == CREATED) {
        coroutine_retire(self, NULL);
    }
    if (self->progress == CLOSED) {
        return Py_NewRef(Py_None);
    }
    PyObject *result = NULL;
    self->progress = RUNNING;
    PyErr_SetNone(PyExc_GeneratorExit);
    resume(self, PyErr_GetRaisedException(), &result);
    assert(result == NULL); /* No C version swallows an error. */
    if (!PyErr_ExceptionMatches(PyExc_GeneratorExit)) {
        return NULL;
    }
    PyErr_Clear();
    return Py_NewRef(Py_None);
}
LOCKED_METHOD(Coroutine_close)

static PyObject *
Coroutine_am_await(PyObject *self)
{
    Progress progress = ((Coroutine *)self)->progress;
    if (unlikely(progress == SUSPENDED || progress == DELEGATED)) {
        int suspended = result_is_true(stock_coroutine_get_attribute(self, "cr_suspended"));
        if (suspended != 0) {
            return suspended < 0
                       ? NULL
                       : PyErr_Format(PyExc_RuntimeError, "coroutine is being awaited already");
        }
    }
    ((Coroutine *)self)->is_iterator = true;
    return Py_NewRef(self);
}

/* Unlike the `await` expression, the method does not mind a second driver. */
static PyObject *
Coroutine_await(PyObject *self, PyObject *unused)
{
    ((Coroutine *)self)->is_iterator = true;
    return Py_NewRef(self);
}

/* Only for `yield from`. A forgotten await, as in `for x in queue.get()`, must not run it. */
static PyObject *
Coroutine_iter(PyObject *self)
{
    PyFrameObject *frame = PyEval_GetFrame();
    PyCodeObject *code = frame == NULL ? NULL : PyFrame_GetCode(frame);
    bool may_yield_from = code != NULL && (code->co_flags & CO_ITERABLE_COROUTINE);
    Py_XDECREF(code);
    if (may_yield_from || ((Coroutine *)self)->is_iterator) {
        return Py_NewRef(self);
    }
    return PyErr_Format(PyExc_TypeError, "'coroutine' object is not iterable");
}

static void
Coroutine_finalize(Coroutine *self)
{
    PyObject *raised = PyErr_GetRaisedException();
    int status = 0;
    self->finalized = true;
    if (self->progress == CREATED) {
        status =
            discard_result(stock_coroutine_new(self)); /* which warns that it was never awaited */
    }
    if (status < 0 || (self->progress != DELEGATED &&
                       discard_result(Coroutine_close_locked((PyObject *)self, NULL)) < 0)) {
        PyErr_WriteUnraisable((PyObject *)self);
    }
    error_restore(raised);
}

static int
Coroutine_traverse(Coroutine *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    for (int i = 0; i < self->nargs; i++) {
        Py_VISIT(self->args[i]);
    }
    Py_VISIT(self->waiter);
    Py_VISIT(self->timer);
    Py_VISIT(self->stock);
    Py_VISIT(self->stop);
    return 0;
}

static inline void
release(Coroutine *self)
{
    clear_weak_references((PyObject *)self);
    if (self->stop != NULL) {
        recycle_stop(self->stop);
    }
    Py_DECREF(self->shortcut);
    if (likely(!self->finalized)) {
        pool_free(&spare_coroutines, self);
    } else {
        PyObject_GC_Del(self);
        Py_DECREF(CoroutineType);
    }
}

static void
Coroutine_dealloc(Coroutine *self)
{
    PyObject_GC_UnTrack(self);
    if (likely(self->progress == CLOSED)) {
        release(self);
        return;
    }
    Py_TRASHCAN_BEGIN(self, Coroutine_dealloc);
    PyObject_GC_Track(self);
    if (self->progress == DELEGATED || PyObject_CallFinalizerFromDealloc((PyObject *)self) == 0) {
        PyObject_GC_UnTrack(self);
        PyObject *stock = self->stock;
        release(self);
        Py_XDECREF(stock);
    }
    Py_TRASHCAN_END;
}

int
coroutine_init_type(void)
{
    static PyMethodDef methods[] = {
        {"send", Coroutine_send, METH_O, NULL},
        {"throw", AS_METHOD(Coroutine_throw_locked), METH_FASTCALL | METH_KEYWORDS, NULL},
        {"close", Coroutine_close_locked, METH_NOARGS, NULL},
        {"__await__", Coroutine_await, METH_NOARGS | METH_COEXIST, NULL},
        {0},
    };
    static PyMemberDef members[] = {
        {"__weaklistoffset__", T_PYSSIZET, offsetof(Coroutine, weak_references), READONLY, NULL},
        {0},
    };
    /* No tp_clear: as with a real coroutine, the finalizer drops what it refers to. */
    PyType_Slot slots[] = {
        {Py_tp_dealloc, Coroutine_dealloc},
        {Py_tp_finalize, Coroutine_finalize},
        {Py_tp_traverse, Coroutine_traverse},
        {Py_tp_repr, stock_coroutine_repr},
        {Py_tp_iter, Coroutine_iter},
        {Py_tp_iternext, Coroutine_next},
        {Py_am_await, Coroutine_am_await},
        {Py_am_send, Coroutine_am_send},
        {Py_tp_methods, methods},
        {Py_tp_members, members},
        {Py_tp_getset, stock_coroutine_getsets},
        {0},
    };
    PyType_Spec spec = {
        .name = "aioev._core.coroutine",
        .basicsize = sizeof(Coroutine),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE |
                 Py_TPFLAGS_DISALLOW_INSTANTIATION,
        .slots = slots,
    };
    CoroutineType = (PyTypeObject *)PyType_FromSpec(&spec);
    return CoroutineType == NULL ? -1 : 0;
}
