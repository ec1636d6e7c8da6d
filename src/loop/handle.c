#include "loop/handle.h"

#include "cpython/snapshot.h"
#include "cpython/subclass.h"
#include "loop/loop.h"
#include "support/calls.h"
#include "support/pool.h"
#include "task/step.h"

/* The handle types have one layout. A spare's fields are all zero. */
static Pool spare_handles;

static PyObject *
tuple_from_array(PyObject *const *items, Py_ssize_t count)
{
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple != NULL && i < count; i++) {
        PyTuple_SET_ITEM(tuple, i, Py_NewRef(items[i]));
    }
    return tuple;
}

static int
store_arguments(Handle *self, PyObject *const *args, Py_ssize_t nargs)
{
    if (nargs > HANDLE_INLINE_ARGS) {
        self->args[0] = tuple_from_array(args, nargs);
        self->nargs = self->args[0] == NULL ? 0 : HANDLE_INLINE_ARGS + 1;
        return self->args[0] == NULL ? -1 : 0;
    }
    for (Py_ssize_t i = 0; i < nargs; i++) {
        self->args[i] = Py_NewRef(args[i]);
    }
    self->nargs = (uint8_t)nargs;
    return 0;
}

static COLD int
store_source_traceback(Handle *self)
{
    PyObject *frame = (PyObject *)PyEval_GetFrame();
    if (frame == NULL) {
        return 0;
    }
    self->source_traceback = call_function(state.extract_stack, frame);
    return self->source_traceback == NULL ? -1 : 0;
}

static int
run_callback(Loop *loop, PyObject *callback, PyObject *arg)
{
    PyObject *args[] = {NULL, arg};
    return step_or_call(loop, callback, args + 1, arg != NULL);
}

const Job callback_job = {.run = run_callback, .kind = JOB_CALLBACK};

/* Whether nobody can cancel it or look at it, and an entry has room for all that it holds. */
static inline bool
is_dispensable(Handle *self)
{
    return is_only_reference(self) && !has_weak_references((PyObject *)self) && self->nargs <= 1 &&
           !self->cancelled && self->source_traceback == NULL && self->context != NULL &&
           is_context_or_snapshot(self->context);
}

/* Programs rarely keep what call_soon() returns. Then the last call can move from its handle into
 * its entry, and one handle serves a whole burst of calls. */
static inline Handle *
take_back_newest(PyTypeObject *type, Loop *loop)
{
    lock_acquire(&loop->lock);
    Entry *entry = ready_newest(&loop->ready);
    Handle *self = (entry != NULL && entry->job == &handle_job) ? (Handle *)entry->target : NULL;
    if (self != NULL && Py_IS_TYPE(self, type) && is_dispensable(self)) {
        *entry =
            (Entry){&callback_job, self->callback, self->args[0], self->context, entry->queued_at};
        self->callback = self->args[0] = self->context = NULL;
        self->nargs = 0;
    } else {
        self = NULL;
    }
    lock_release(&loop->lock);
    return self;
}

static inline Handle *
allocate(PyTypeObject *type, Loop *loop)
{
    Handle *self = pool_take(&spare_handles, type);
    if (self == NULL) {
        self = PyObject_GC_New(Handle, type);
        if (self == NULL) {
            return NULL;
        }
        *self = (Handle){.ob_base = self->ob_base};
    }
    self->loop = (Loop *)Py_NewRef(loop);
    PyObject_GC_Track(self);
    return self;
}

Handle *
handle_new(PyTypeObject *type, Loop *loop, PyObject *callback, PyObject *const *args,
           Py_ssize_t nargs, PyObject *context)
{
    Handle *self = type == state.TimerHandle ? NULL : take_back_newest(type, loop);
    self = self != NULL ? self : allocate(type, loop);
    if (self == NULL) {
        return NULL;
    }
    self->callback = Py_NewRef(callback);
    if (null_if_none(context) != NULL) {
        self->context = Py_NewRef(context);
    } else if (callback != state.set_result_unless_cancelled) { /* sleep()'s, which needs none */
        self->context = snapshot_take();
        if (self->context == NULL) {
            goto error;
        }
    }
    if (store_arguments(self, args, nargs) < 0 ||
        (unlikely(loop->debug) && store_source_traceback(self) < 0)) {
        goto error;
    }
    return self;
error:
    Py_DECREF(self);
    return NULL;
}

/* A handle's references, held for the length of a call that may cancel it. */
typedef struct {
    PyObject *callback;
    PyObject *args[1 + HANDLE_INLINE_ARGS]; /* the first is scratch space for vectorcall */
    uint8_t nargs;
} HeldCall;

static inline void
take_call(Handle *self, HeldCall *call)
{
    *call = (HeldCall){Py_XNewRef(self->callback),
                       {NULL, Py_XNewRef(self->args[0]), Py_XNewRef(self->args[1])},
                       self->nargs};
}

static inline void
release_call(HeldCall *call)
{
    Py_XDECREF(call->callback);
    Py_XDECREF(call->args[1]);
    Py_XDECREF(call->args[2]);
}

static COLD int
report_failure(Handle *self)
{
    if (error_leaves_loop()) {
        return -1;
    }
    PyObject *exception = PyErr_GetRaisedException();
    PyObject *outer = except_begin(exception);
    int status = discard_result(call_method(STR(_report_callback_error), (PyObject *)self->loop,
                                            (PyObject *)self, exception));
    except_end(outer);
    Py_DECREF(exception);
    return status;
}

int
handle_report_failure(Loop *loop, PyObject *callback, PyObject *const *args, Py_ssize_t nargs,
                      PyObject *context)
{
    PyObject *exception = PyErr_GetRaisedException();
    Handle *handle = handle_new(state.Handle, loop, callback, args, nargs, context);
    error_restore(exception);
    if (handle == NULL) {
        return -1;
    }
    int status = report_failure(handle);
    Py_DECREF(handle);
    return status;
}

static PyObject *
call_arguments(HeldCall *call)
{
    if (call->nargs > HANDLE_INLINE_ARGS) {
        return Py_NewRef(call->args[1]);
    }
    return tuple_from_array(call->args + 1, call->nargs);
}

PyObject *
handle_arguments(Handle *handle)
{
    HeldCall call;
    WITH_OBJECT_LOCKED(handle, take_call(handle, &call));
    PyObject *args = call.callback == NULL ? Py_NewRef(Py_None) : call_arguments(&call);
    release_call(&call);
    return args;
}

/* asyncio takes any object with a run() method for a context. */
static COLD int
run_in_foreign_context(PyObject *context, HeldCall *call)
{
    PyObject *bound = PyObject_GetAttrString(context, "run");
    if (bound != NULL) {
        Py_SETREF(bound, PyMethod_New(bound, call->callback));
    }
    PyObject *args = bound == NULL ? NULL : call_arguments(call);
    int status = args == NULL ? -1 : discard_result(PyObject_Call(bound, args, NULL));
    Py_XDECREF(args);
    Py_XDECREF(bound);
    return status;
}

static inline int
run_call(Loop *loop, PyObject *context, HeldCall *call)
{
    if (unlikely(context != NULL && !PyContext_CheckExact(context))) {
        return run_in_foreign_context(context, call);
    }
    if (context != NULL && PyContext_Enter(context) < 0) {
        return -1;
    }
    int status = call->nargs > HANDLE_INLINE_ARGS
                     ? discard_result(PyObject_Call(call->callback, call->args[1], NULL))
                     : step_or_call(loop, call->callback, call->args + 1, call->nargs);
    return (context != NULL && PyContext_Exit(context) < 0) ? -1 : status;
}

static inline bool
is_thread_safe(Handle *self)
{
    return PYTHON_3_14 && Py_IS_TYPE(self, state.ThreadSafeHandle);
}

int
handle_prepare(Handle *handle)
{
    int status;
    WITH_OBJECT_LOCKED(handle,
                       status = handle->cancelled ? 0 : snapshot_to_context(&handle->context));
    return status;
}

static int
run_handle(Loop *loop, PyObject *target, PyObject *arg)
{
    Handle *self = (Handle *)target;
    HeldCall call;
    PyObject *context;
    bool is_live;
    Py_BEGIN_CRITICAL_SECTION(self);
    context = Py_XNewRef(self->context);
    take_call(self, &call);
    is_live = call.callback != NULL && !self->cancelled;
    if (is_thread_safe(self)) {
        shared_store(self->running_thread, PyThread_get_thread_ident());
    }
    Py_END_CRITICAL_SECTION();
    int status = is_live ? run_call(self->loop, context, &call) : 0;
    if (unlikely(status < 0)) {
        status = report_failure(self);
    }
    if (is_thread_safe(self)) {
        WITH_OBJECT_LOCKED(self, shared_store(self->running_thread, 0));
    }
    release_call(&call);
    Py_XDECREF(context);
    return status;
}

const Job handle_job = {.run = run_handle, .kind = JOB_HANDLE};

static int
run_stock_handle(Loop *loop, PyObject *handle, PyObject *arg)
{
    int cancelled = result_is_true(PyObject_GetAttr(handle, STR(_cancelled)));
    return cancelled == 0 ? discard_result(call_method(STR(_run), handle)) : status_of(cancelled);
}

const Job stock_handle_job = {.run = run_stock_handle, .kind = JOB_STOCK_HANDLE};

/* From 3.14, another thread that asks after a thread-safe handle waits for its callback to end.
 * That is rare, so it polls rather than have every such handle carry a lock. */
void
handle_wait_for_callback(Handle *self)
{
    while (is_thread_safe(self) && shared_load(self->running_thread) != 0 &&
           shared_load(self->running_thread) != PyThread_get_thread_ident()) {
        PyThreadState *thread = PyEval_SaveThread();
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
        PyEval_RestoreThread(thread);
    }
}

static void
drop_call(Handle *self)
{
    HeldCall call = {self->callback, {NULL, self->args[0], self->args[1]}, 0};
    self->callback = self->args[0] = self->args[1] = NULL;
    self->nargs = 0;
    release_call(&call);
}

int
handle_replace_call(Handle *handle, PyObject *callback, PyObject *args)
{
    PyObject *context = handle->context != NULL ? Py_NewRef(handle->context) : PyContext_New();
    if (context == NULL) {
        return -1;
    }
    HeldCall old = {handle->callback, {NULL, handle->args[0], handle->args[1]}, 0};
    handle->callback = Py_NewRef(callback);
    handle->args[0] = Py_NewRef(args);
    handle->args[1] = NULL;
    handle->nargs = HANDLE_INLINE_ARGS + 1;
    Py_XSETREF(handle->context, context);
    release_call(&old);
    return 0;
}

static int
cancel(Handle *self)
{
    handle_wait_for_callback(self);
    if (self->cancelled) {
        return 0;
    }
    self->cancelled = true;
    Loop *loop = self->loop;
    lock_acquire(&loop->lock);
    bool was_in_heap = self->heap_position != 0;
    if (was_in_heap) {
        timers_cancel(&loop->timers, self);
    }
    lock_release(&loop->lock);
    int status = 0;
    if (unlikely(self->is_lent)) {
        status = discard_result(
            call_method(STR(_timer_handle_cancelled), (PyObject *)loop, (PyObject *)self));
    }
    if (unlikely(loop->debug) && status == 0) {
        /* Keep the callback's name for the slow-callback warning. */
        self->cancelled_repr = PyObject_Repr((PyObject *)self);
        status = self->cancelled_repr == NULL ? -1 : 0;
    }
    drop_call(self);
    if (was_in_heap) {
        Py_DECREF(self);
    }
    return status;
}

int
handle_cancel(Handle *handle)
{
    int status;
    WITH_OBJECT_LOCKED(handle, status = cancel(handle));
    return status;
}

int
handle_traverse(Handle *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->loop);
    Py_VISIT(self->callback);
    Py_VISIT(self->args[0]);
    Py_VISIT(self->args[1]);
    Py_VISIT(self->context);
    Py_VISIT(self->source_traceback);
    return slots_traverse((PyObject *)self, self->base_slots, HANDLE_BASE_SLOTS, visit, arg);
}

/* The loop and the context stay to the end; each breaks its own cycles. */
int
handle_clear(Handle *self)
{
    drop_call(self);
    Py_CLEAR(self->source_traceback);
    slots_clear((PyObject *)self, self->base_slots, HANDLE_BASE_SLOTS);
    return 0;
}

void
handle_dealloc(Handle *self)
{
    PyObject_GC_UnTrack(self);
    Py_TRASHCAN_BEGIN(self, handle_dealloc);
    clear_weak_references((PyObject *)self);
    handle_clear(self);
    Py_CLEAR(self->cancelled_repr);
    Py_CLEAR(self->context);
    Py_CLEAR(self->loop);
    self->when = 0;
    self->cancelled = self->is_lent = self->when_is_int = false;
    pool_free(&spare_handles, self);
    Py_TRASHCAN_END;
}
