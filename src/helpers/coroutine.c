/* It runs the helper's start() and resume(). Whenever those decline, or a program does something
 * unusual to it before it starts, it makes asyncio's coroutine and forwards everything to that. */
#include "helpers/coroutine.h"

#include "helpers/futures.h"
#include "pool.h"
#include "task/returning.h"

typedef enum { CREATED, RUNNING, SUSPENDED, CLOSED, DELEGATED } Phase;

enum { NO_FRAME = PYTHON_3_15 ? 5 : 4 };

typedef struct {
    PyObject_HEAD
    Shortcut *shortcut;
    PyObject *args[MAX_ARGUMENTS];
    PyObject *waiter;
    uint8_t nargs;
    bool finalized;
    bool is_iterator; /* it was returned by __await__() */
    /* `python -m asyncio ps` reads any task's coroutine as a real one, and gives up on the whole
     * process if it finds nonsense. This is where a real one says that it has no frame. */
    int8_t frame_state;
    Phase phase;
    PyObject *timer;
    PyObject *twin; /* asyncio's coroutine: at work if DELEGATED, otherwise only to be looked at */
    PyObject *stop; /* see returning.h; only if CLOSED */
    PyObject *weak_references;
} Coroutine;

PyTypeObject *CoroutineType;
static Pool spare_coroutines;

PyObject *
coroutine_new(Shortcut *shortcut, PyObject *const *args, Py_ssize_t nargs)
{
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
    self->frame_state = NO_FRAME;
    self->phase = CREATED;
    self->waiter = self->timer = self->twin = self->stop = self->weak_references = NULL;
    PyObject_GC_Track(self);
    return (PyObject *)self;
}

/* A coroutine that never started would warn as it goes. Keeps any raised exception. */
static COLD void
discard_twin(PyObject *twin)
{
    PyObject *raised = PyErr_GetRaisedException();
    if (discard_result(call_method(STR(close), twin)) < 0) {
        PyErr_WriteUnraisable(twin);
    }
    Py_DECREF(twin);
    error_restore(raised);
}

/* Stop working in C: for good, or in favour of `delegate`, which is stolen. */
static inline void
retire(Coroutine *self, PyObject *delegate)
{
    PyObject *twin = self->twin;
    self->twin = delegate;
    self->phase = delegate == NULL ? CLOSED : DELEGATED;
    for (int i = 0; i < self->nargs; i++) {
        Py_CLEAR(self->args[i]);
    }
    Py_CLEAR(self->waiter);
    Py_CLEAR(self->timer);
    if (unlikely(twin != NULL)) {
        discard_twin(twin);
    }
}

static PyObject *
call_original(Coroutine *self)
{
    PyObject *args[MAX_ARGUMENTS];
    for (int i = 0; i < self->nargs; i++) {
        args[i] = new_ref_or_none(self->args[i]);
    }
    PyObject *twin = PyObject_Vectorcall(self->shortcut->original, args, self->nargs, NULL);
    for (int i = 0; i < self->nargs; i++) {
        Py_DECREF(args[i]);
    }
    return twin;
}

static int
delegate_from_the_top(Coroutine *self)
{
    self->phase = RUNNING;
    PyObject *twin = call_original(self);
    retire(self, twin);
    return twin == NULL ? -1 : 0;
}

static inline PySendResult
send_to_twin(Coroutine *self, PyObject *value, PyObject **result)
{
    PyObject *twin = Py_NewRef(self->twin);
    PySendResult status = PyIter_Send(twin, value, result);
    Py_DECREF(twin);
    return status;
}

static PyObject *
call_twin(Coroutine *self, PyObject *method, PyObject *const *args, Py_ssize_t nargs)
{
    PyObject *bound = PyObject_GetAttr(self->twin, method);
    if (bound != NULL) {
        Py_SETREF(bound, PyObject_Vectorcall(bound, args, (size_t)nargs, NULL));
    }
    return bound;
}

/* Raised as it is, StopIteration would pass for a return. */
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
    if (self->phase == RUNNING) {
        return PyErr_Format(PyExc_ValueError, "coroutine already executing");
    }
    return PyErr_Format(PyExc_RuntimeError, "cannot reuse already awaited coroutine");
}

/* The first half of `await waiter`. */
static inline int
mark_awaited(PyObject *waiter)
{
    if (unlikely(!future_is_exact(waiter))) {
        return PyObject_SetAttr(waiter, STR(_asyncio_future_blocking), Py_True);
    }
    WITH_OBJECT_LOCKED(waiter, ((Future *)waiter)->blocking = 1);
    return 0;
}

/* The second half. */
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
conclude(Coroutine *self, Call *call, Outcome outcome, PyObject **result)
{
    if (outcome == RETURNED) {
        if (self->shortcut->helper->drops_result) {
            Py_CLEAR(call->result);
        }
        *result = call->result != NULL ? call->result : Py_NewRef(Py_None);
        retire(self, NULL);
        return PYGEN_RETURN;
    }
    if (outcome == WAITING && (self->waiter == NULL || mark_awaited(self->waiter) == 0)) {
        *result = new_ref_or_none(self->waiter);
        self->phase = SUSPENDED;
        return PYGEN_NEXT;
    }
    Py_XDECREF(call->result);
    if (outcome == DECLINED && delegate_from_the_top(self) == 0) {
        return send_to_twin(self, Py_None, result);
    }
    disarm_stop_iteration();
    retire(self, NULL);
    return PYGEN_ERROR;
}

static inline PySendResult
start(Coroutine *self, PyObject **result)
{
    Call call;
    call_init(&call, self->shortcut, self->args, self->nargs);
    self->phase = RUNNING;
    Outcome outcome = shortcut_start(self->shortcut, &call);
    self->waiter = call.waiter;
    self->timer = call.timer;
    return conclude(self, &call, outcome, result);
}

/* End the wait with `error`, which is stolen, or if that is NULL with the waiter's outcome.
 * If asyncio's code swallows the error and returns, that is a PYGEN_ERROR with StopIteration. */
static PySendResult
resume(Coroutine *self, PyObject *error, PyObject **result)
{
    Call call;
    call_init(&call, self->shortcut, self->args, self->nargs);
    call.waiter = self->waiter;
    call.timer = self->timer;
    self->phase = RUNNING;
    if (error == NULL && call.waiter != NULL) {
        call.result = awaited_value(call.waiter);
        error = likely(call.result != NULL) ? NULL : PyErr_GetRaisedException();
    } else if (call.waiter != NULL && PyErr_GivenExceptionMatches(error, PyExc_StopIteration)) {
        /* It passes through the future's iterator, so the await takes it for a result. */
        call.result = new_ref_or_none(((PyStopIterationObject *)error)->value);
        Py_CLEAR(error);
    }
    Outcome outcome = self->shortcut->helper->resume(&call, error);
    if (unlikely(outcome == HANDED_OVER)) {
        retire(self, call.result);
        if (error == NULL) {
            return send_to_twin(self, Py_None, result);
        }
        *result = call_twin(self, STR(throw), &error, 1);
        Py_DECREF(error);
        return *result == NULL ? PYGEN_ERROR : PYGEN_NEXT;
    }
    if (unlikely(error != NULL)) {
        error_restore(error);
        outcome = FAILED;
    }
    if (outcome == RESTARTED) {
        Py_XDECREF(call.result);
        Py_CLEAR(self->waiter);
        return start(self, result);
    }
    return conclude(self, &call, outcome, result);
}

static inline PySendResult
advance(Coroutine *self, PyObject *value, PyObject **result)
{
    *result = NULL;
    switch (self->phase) {
    case CREATED:
        if (likely(value == Py_None)) {
            return start(self, result);
        }
        return delegate_from_the_top(self) < 0 ? PYGEN_ERROR : send_to_twin(self, value, result);
    case SUSPENDED:
        return resume(self, NULL, result);
    case DELEGATED:
        return send_to_twin(self, value, result);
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
    if (likely(Py_REFCNT(self) == 1 && ((Coroutine *)self)->phase == CLOSED)) {
        ((Coroutine *)self)->stop = stop_raise(result);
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
    PyObject *twin = call_original(self);
    if (twin != NULL) {
        if (discard_result(call_inherited((PyObject *)&PyCoro_Type, STR(throw), twin, args, nargs,
                                          NULL)) == 0) {
            PyErr_BadInternalCall();
        }
        discard_twin(twin);
    }
    return PyErr_GetRaisedException();
}

static PyObject *
Coroutine_throw(Coroutine *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    if (kwnames != NULL) {
        return PyErr_Format(PyExc_TypeError, "coroutine.throw() takes no keyword arguments");
    }
    if (self->phase == SUSPENDED) {
        PyObject *result = NULL;
        self->phase = RUNNING;
        PySendResult status = resume(self, thrown_exception(self, args, nargs), &result);
        return status == PYGEN_RETURN ? return_from_send(result) : result;
    }
    if (self->phase == CREATED && delegate_from_the_top(self) < 0) {
        return NULL;
    }
    return self->phase == DELEGATED ? call_twin(self, STR(throw), args, nargs) : refuse(self);
}
LOCKED_KEYWORD_METHOD(Coroutine_throw)

static PyObject *
Coroutine_close(Coroutine *self, PyObject *unused)
{
    if (self->phase == DELEGATED) {
        return call_twin(self, STR(close), NULL, 0);
    }
    if (self->phase == RUNNING) {
        return refuse(self);
    }
    if (self->phase == CREATED) {
        retire(self, NULL);
    }
    if (self->phase == CLOSED) {
        return Py_NewRef(Py_None);
    }
    PyObject *result = NULL;
    self->phase = RUNNING;
    PyErr_SetNone(PyExc_GeneratorExit);
    if (resume(self, PyErr_GetRaisedException(), &result) == PYGEN_NEXT) {
        Py_DECREF(result);
        return PyErr_Format(PyExc_RuntimeError, "coroutine ignored GeneratorExit");
    }
    if (!PyErr_ExceptionMatches(PyExc_GeneratorExit)) {
        return NULL;
    }
    PyErr_Clear();
    return Py_NewRef(Py_None);
}
LOCKED_METHOD(Coroutine_close)

/* Introspection. A frame exists only in a real coroutine, so the twin answers for it. */

static PyObject *
get_twin(Coroutine *self)
{
    if (self->phase == CREATED && delegate_from_the_top(self) < 0) {
        return NULL;
    }
    if (self->twin != NULL) {
        return Py_NewRef(self->twin);
    }
    const Helper *helper = self->shortcut->helper;
    PyObject *waiter = Py_XNewRef(self->waiter), *scratch = NULL;
    PyObject *twin = (waiter != NULL && helper->rehearse != NULL)
                         ? helper->rehearse(self->shortcut->original, waiter, &scratch)
                         : call_original(self);
    Py_XDECREF(scratch);
    Py_XDECREF(waiter);
    if (twin != NULL && (self->twin != NULL || self->phase == CLOSED)) {
        discard_twin(Py_NewRef(twin));
    } else {
        self->twin = twin == NULL ? self->twin : Py_NewRef(twin);
    }
    return twin;
}

static PyObject *
read_attribute(Coroutine *self, const char *name)
{
    Phase phase = self->phase;
    if (phase != DELEGATED) {
        if (strcmp(name, "cr_running") == 0) {
            return PyBool_FromLong(phase == RUNNING);
        }
        if (strcmp(name, "cr_suspended") == 0) {
            return PyBool_FromLong(phase == SUSPENDED);
        }
        if (strcmp(name, "cr_state") == 0) {
            static const char *const states[] = {"CORO_CREATED", "CORO_RUNNING", "CORO_SUSPENDED",
                                                 "CORO_CLOSED"};
            return PyUnicode_FromString(states[phase]);
        }
        if (strcmp(name, "cr_await") == 0 &&
            (phase != SUSPENDED || self->shortcut->helper->rehearse == NULL)) {
            PyObject *waiter = new_ref_or_none(phase == SUSPENDED ? self->waiter : NULL);
            if (waiter != Py_None) {
                Py_SETREF(waiter, PyObject_GetIter(waiter));
            }
            return waiter;
        }
    }
    PyObject *twin = get_twin(self);
    if (twin != NULL) {
        Py_SETREF(twin, PyObject_GetAttrString(twin, name));
    }
    return twin;
}

static PyObject *
get_attribute(PyObject *self, void *name)
{
    PyObject *value;
    WITH_OBJECT_LOCKED(self, value = read_attribute((Coroutine *)self, name));
    return value;
}

static int
set_attribute(PyObject *self, PyObject *value, void *name)
{
    PyObject *twin;
    WITH_OBJECT_LOCKED(self, twin = get_twin((Coroutine *)self));
    int status = twin == NULL ? -1 : PyObject_SetAttrString(twin, name, value);
    Py_XDECREF(twin);
    return status;
}

static PyObject *
get_class(PyObject *self, void *unused)
{
    return Py_NewRef(&PyCoro_Type);
}

static PyObject *
Coroutine_repr(PyObject *self)
{
    PyObject *name = get_attribute(self, "__qualname__");
    if (name != NULL) {
        Py_SETREF(name, PyUnicode_FromFormat("<coroutine object %S at %p>", name, self));
    }
    return name;
}

static PyObject *
Coroutine_am_await(PyObject *self)
{
    Phase phase = ((Coroutine *)self)->phase;
    if (unlikely(phase == SUSPENDED || phase == DELEGATED)) {
        int suspended = result_is_true(get_attribute(self, "cr_suspended"));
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
    if (self->phase == CREATED) {
        status = discard_result(call_original(self)); /* which warns that it was never awaited */
    }
    if (status < 0 || (self->phase != DELEGATED &&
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
    Py_VISIT(self->twin);
    Py_VISIT(self->stop);
    return 0;
}

static inline void
release(Coroutine *self)
{
    clear_weak_references((PyObject *)self);
    if (self->stop != NULL) {
        stop_recycle(self->stop);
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
    if (likely(self->phase == CLOSED)) {
        release(self);
        return;
    }
    Py_TRASHCAN_BEGIN(self, Coroutine_dealloc);
    PyObject_GC_Track(self);
    if (self->phase == DELEGATED || PyObject_CallFinalizerFromDealloc((PyObject *)self) == 0) {
        PyObject_GC_UnTrack(self);
        PyObject *twin = self->twin;
        release(self);
        Py_XDECREF(twin);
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
#define ATTRIBUTE(name, setter)                                                                    \
    {                                                                                              \
        name, get_attribute, setter, NULL, name                                                    \
    }
    static PyGetSetDef getsets[] = {
        {.name = "__class__", .get = get_class},
        ATTRIBUTE("__name__", set_attribute),
        ATTRIBUTE("__qualname__", set_attribute),
        ATTRIBUTE("cr_await", NULL),
        ATTRIBUTE("cr_code", NULL),
        ATTRIBUTE("cr_frame", NULL),
        ATTRIBUTE("cr_origin", NULL),
        ATTRIBUTE("cr_running", NULL),
        ATTRIBUTE("cr_suspended", NULL),
#if PYTHON_3_15
        ATTRIBUTE("cr_state", NULL),
#endif
        {0},
    };
#undef ATTRIBUTE
    static PyMemberDef members[] = {
        {"__weaklistoffset__", T_PYSSIZET, offsetof(Coroutine, weak_references), READONLY, NULL},
        {0},
    };
    /* No tp_clear: as with a real coroutine, the finalizer drops what it refers to. */
    PyType_Slot slots[] = {
        {Py_tp_dealloc, Coroutine_dealloc},
        {Py_tp_finalize, Coroutine_finalize},
        {Py_tp_traverse, Coroutine_traverse},
        {Py_tp_repr, Coroutine_repr},
        {Py_tp_iter, Coroutine_iter},
        {Py_tp_iternext, Coroutine_next},
        {Py_am_await, Coroutine_am_await},
        {Py_am_send, Coroutine_am_send},
        {Py_tp_methods, methods},
        {Py_tp_members, members},
        {Py_tp_getset, getsets},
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
