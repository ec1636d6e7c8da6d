/* asyncio.gather(). The future that it returns is asyncio's own kind, which does the cancelling. */
#include "accelerate/coroutine.h"
#include "accelerate/futures.h"
#include "task/task.h"

/* The children's done callback. */
typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *children; /* a list, which a program can reach and change */
    PyObject *outer;    /* NULL until every child has been made */
    PyObject *parent;   /* for the await graph; may be None */
    Py_ssize_t unfinished;
    bool return_exceptions;
} Gatherer;

static PyTypeObject *GathererType;

enum { FEW_ARGUMENTS = 16 };

/* A new reference to an item, or NULL with no exception past the end. */
static inline PyObject *
child_at(PyObject *children, Py_ssize_t index)
{
    PyObject *child;
    WITH_OBJECT_LOCKED(children, child = index < PyList_GET_SIZE(children)
                                             ? Py_NewRef(PyList_GET_ITEM(children, index))
                                             : NULL);
    return child;
}

/* The child's item in the list of results. */
static PyObject *
result_of(PyObject *child)
{
    int progress = future_state(child);
    if (unlikely(progress == FUTURE_CANCELLED)) {
        PyObject *message = PyObject_GetAttr(child, STR(_cancel_message));
        if (message == Py_None) {
            Py_SETREF(message, PyUnicode_FromString(""));
        }
        if (message != NULL) {
            Py_SETREF(message, call_function(state.CancelledError, message));
        }
        return message;
    }
    PyObject *result = progress < 0 ? NULL : future_exception(child);
    if (likely(result == Py_None)) {
        Py_SETREF(result, future_value(child));
    }
    return result;
}

/* `error` is stolen, and may be NULL after a failure. */
static COLD int
fail(Gatherer *self, PyObject *error)
{
    int status = error == NULL ? -1 : 0;
    PyObject *child;
    for (Py_ssize_t i = 0; status == 0 && (child = child_at(self->children, i)) != NULL; i++) {
        status = future_set_awaited(child, self->parent, false);
        Py_DECREF(child);
    }
    if (status == 0) {
        status = discard_result(call_method(STR(set_exception), self->outer, error));
    }
    Py_XDECREF(error);
    return status;
}

static inline bool
has_known_layout(PyObject *outer)
{
    return layout.verified && PyObject_TypeCheck(outer, layout.StockFuture);
}

static int
finish(Gatherer *self, PyObject *finisher)
{
    PyObject *results = PyList_New(0), *child, *last = Py_NewRef(finisher);
    for (Py_ssize_t i = 0; results != NULL && (child = child_at(self->children, i)) != NULL; i++) {
        Py_SETREF(last, child);
        PyObject *result = result_of(child);
        if (result == NULL || PyList_Append(results, result) < 0) {
            Py_CLEAR(results);
        }
        Py_XDECREF(result);
    }
    PyObject *outer = self->outer;
    int status =
        results == NULL ? -1 : result_is_true(PyObject_GetAttr(outer, STR(_cancel_requested)));
    if (unlikely(status > 0)) {
        status = fail(self, call_method(STR(_make_cancelled_error), last));
    } else if (status == 0 && likely(has_known_layout(outer))) {
        WITH_OBJECT_LOCKED(outer, status = future_set_result((Future *)outer, results));
    } else if (status == 0) {
        status = discard_result(call_method(STR(set_result), outer, results));
    }
    Py_XDECREF(results);
    Py_DECREF(last);
    return status;
}

/* Whether gather()'s future exists and is still pending, or -1. */
static inline int
is_wanted(PyObject *outer)
{
    if (outer == NULL) {
        return 0;
    }
    int progress = has_known_layout(outer) ? (int)((Future *)outer)->state : future_state(outer);
    return progress < 0 ? -1 : progress == FUTURE_PENDING;
}

static int
note_done(Gatherer *self, PyObject *child)
{
    self->unfinished--;
    int wanted = future_set_awaited(child, self->parent, false) < 0 ? -1 : is_wanted(self->outer);
    int progress = wanted < 0 ? -1 : future_state(child);
    if (progress < 0) {
        return -1;
    }
    if (unlikely(!wanted)) { /* Only keep its exception out of the log. */
        return progress == FUTURE_CANCELLED ? 0 : discard_result(future_exception(child));
    }
    if (!self->return_exceptions) {
        PyObject *error = unlikely(progress == FUTURE_CANCELLED)
                              ? call_method(STR(_make_cancelled_error), child)
                              : future_exception(child);
        if (unlikely(error != Py_None)) {
            return fail(self, error);
        }
        Py_DECREF(error);
    }
    return self->unfinished == 0 ? finish(self, child) : 0;
}

static PyObject *
Gatherer_call(PyObject *self, PyObject *const *args, size_t nargsf, PyObject *kwnames)
{
    if (PyVectorcall_NARGS(nargsf) != 1 || kwnames != NULL) {
        return PyErr_Format(PyExc_TypeError, "a done callback takes one future");
    }
    return none_or_error(note_done((Gatherer *)self, args[0]));
}

/* Whether the arguments are coroutines, and plain futures of this loop, each given once; or -1. */
static int
are_usual(Attempt *attempt)
{
    PyObject *seen = attempt->nargs > FEW_ARGUMENTS ? PySet_New(NULL) : NULL;
    int usual = (attempt->nargs > FEW_ARGUMENTS && seen == NULL) ? -1 : 1;
    for (Py_ssize_t i = 0; usual > 0 && i < attempt->nargs; i++) {
        PyObject *each = attempt->args[i];
        usual = is_native_or_ours(each) ||
                (future_is_exact(each) && ((Future *)each)->loop == (PyObject *)attempt->loop);
        if (usual && seen != NULL) {
            usual = PySet_Add(seen, each) < 0 ? -1 : PySet_GET_SIZE(seen) > i;
        }
        for (Py_ssize_t earlier = 0; seen == NULL && earlier < i; earlier++) {
            usual &= attempt->args[earlier] != each;
        }
    }
    Py_XDECREF(seen);
    return usual;
}

static PyObject *
make_child(Loop *loop, PyObject *argument)
{
    if (!is_native_or_ours(argument)) {
        return Py_NewRef(argument);
    }
    PyObject *task = task_create(loop, argument);
    if (unlikely(task == NULL)) {
        if (PyErr_ExceptionMatches(PyExc_RuntimeError)) {
            PyObject *raised = PyErr_GetRaisedException();
            discard_result(call_method(STR(close), argument));
            error_restore(raised);
        }
    } else if (likely(Py_IS_TYPE(task, layout.Task))) {
        WITH_OBJECT_LOCKED(task, ((Task *)task)->log_destroy_pending = 0);
    } else if (PyObject_SetAttr(task, STR(_log_destroy_pending), Py_False) < 0) {
        Py_CLEAR(task);
    }
    return task;
}

/* Listen to the child. From 3.12, one that is done already (an eager task) gets no callback: it
 * goes on the list `*done`, which is made here if need be, to be settled before gather() returns.
 */
static int
watch(Gatherer *self, PyObject *child, PyObject **done)
{
    int progress = PYTHON_3_12 ? future_state(child) : FUTURE_PENDING;
    if (progress != FUTURE_PENDING) {
        if (progress >= 0 && *done == NULL) {
            *done = PyList_New(0);
        }
        return (progress < 0 || *done == NULL) ? -1 : PyList_Append(*done, child);
    }
    if (future_set_awaited(child, self->parent, true) < 0) {
        return -1;
    }
    return future_listen(child, (PyObject *)self);
}

static PyObject *
make_outer(Loop *loop, PyObject *children)
{
    PyTypeObject *class = (PyTypeObject *)state.GatheringFuture;
    if (unlikely(!layout.verified || !loop_is_plain(loop) || !PyType_Check(class) ||
                 class->tp_base != layout.StockFuture)) {
        PyObject *args[] = {children, (PyObject *)loop};
        return PyObject_Vectorcall((PyObject *)class, args, 1, state.loop_keyword);
    }
    PyObject *outer = class->tp_alloc(class, 0);
    if (outer == NULL) {
        return NULL;
    }
    ((Future *)outer)->loop = Py_NewRef(loop);
    if (PyObject_SetAttr(outer, STR(_children), children) < 0 ||
        PyObject_SetAttr(outer, STR(_cancel_requested), Py_False) < 0) {
        Py_CLEAR(outer);
    }
    return outer;
}

static int
gather_children(Gatherer *self, Attempt *attempt)
{
    PyObject *done = NULL, *child;
    int status = 0;
    for (Py_ssize_t i = 0; status == 0 && i < attempt->nargs; i++) {
        child = make_child(attempt->loop, attempt->args[i]);
        bool failed = child == NULL || watch(self, child, &done) < 0;
        status = failed ? -1 : PyList_Append(self->children, child);
        Py_XDECREF(child);
    }
    if (status == 0) {
        self->outer = make_outer(attempt->loop, self->children);
        status = self->outer == NULL ? -1 : 0;
    }
    for (Py_ssize_t i = 0; status == 0 && done != NULL && (child = child_at(done, i)) != NULL;
         i++) {
        status = note_done(self, child);
        Py_DECREF(child);
    }
    Py_XDECREF(done);
    return status;
}

static Outcome
gather_start(Attempt *attempt)
{
    PyObject *flag = attempt->kwnames == NULL ? Py_False : NULL;
    if (flag == NULL && PyTuple_GET_SIZE(attempt->kwnames) == 1 &&
        PyTuple_GET_ITEM(attempt->kwnames, 0) == STR(return_exceptions)) {
        flag = attempt->args[attempt->nargs];
    }
    int usual = (flag == Py_True || flag == Py_False) ? are_usual(attempt) : 0;
    if (usual <= 0) {
        return usual < 0 ? FAILED : DECLINED;
    }
    PyObject *parent = PYTHON_3_14 ? running_task((PyObject *)attempt->loop) : Py_NewRef(Py_None);
    PyObject *children = parent == NULL ? NULL : PyList_New(0);
    Gatherer *self = children == NULL ? NULL : PyObject_GC_New(Gatherer, GathererType);
    if (self == NULL) {
        Py_XDECREF(children);
        Py_XDECREF(parent);
        return FAILED;
    }
    self->vectorcall = Gatherer_call;
    self->children = children;
    self->outer = NULL;
    self->parent = parent;
    self->unfinished = attempt->nargs;
    self->return_exceptions = flag == Py_True;
    PyObject_GC_Track(self);
    PyObject *outer = gather_children(self, attempt) < 0 ? NULL : Py_NewRef(self->outer);
    Py_DECREF(self);
    return attempt_return(attempt, outer);
}

const CVersion gather_versions[] = {
    {"gather", FAST_GATHER, NULL, 1, PY_SSIZE_T_MAX, .takes_keywords = true, .start = gather_start},
    {0},
};

/* For the repr of a child. */
static PyObject *
get_qualified_name(PyObject *self, void *unused)
{
    return PyUnicode_FromString("gather.<locals>._done_callback");
}

static int
Gatherer_traverse(Gatherer *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->children);
    Py_VISIT(self->outer);
    Py_VISIT(self->parent);
    return 0;
}

static void
Gatherer_dealloc(Gatherer *self)
{
    PyObject_GC_UnTrack(self);
    Py_DECREF(self->children);
    Py_XDECREF(self->outer);
    Py_DECREF(self->parent);
    PyObject_GC_Del(self);
    Py_DECREF(GathererType);
}

int
gather_init_type(void)
{
    static PyGetSetDef getsets[] = {{.name = "__qualname__", .get = get_qualified_name}, {0}};
    static PyMemberDef members[] = {
        {"__vectorcalloffset__", T_PYSSIZET, offsetof(Gatherer, vectorcall), READONLY, NULL},
        {0},
    };
    /* No tp_clear: a cycle through it also passes through a list or a future, which have one. */
    PyType_Slot slots[] = {
        {Py_tp_dealloc, Gatherer_dealloc}, {Py_tp_traverse, Gatherer_traverse},
        {Py_tp_call, PyVectorcall_Call},   {Py_tp_getset, getsets},
        {Py_tp_members, members},          {0},
    };
    PyType_Spec spec = {
        .name = "aioev._core.Gatherer",
        .basicsize = sizeof(Gatherer),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE |
                 Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION,
        .slots = slots,
    };
    GathererType = (PyTypeObject *)PyType_FromSpec(&spec);
    return GathererType == NULL ? -1 : 0;
}
