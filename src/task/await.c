#include "task/await.h"

#include "cpython/returning.h"
#include "support/calls.h"
#include "support/pool.h"
#include "task/future.h"

typedef struct {
    PyObject_HEAD
    Future *future;
    PyObject *stop; /* see returning.h */
} FutureIter;

static PyTypeObject *FutureIterType;
static Pool spare_iterators;

PyObject *
await_future(PyObject *future)
{
    if (unlikely(((Future *)future)->loop == NULL)) {
        return layout.StockFuture->tp_iter(future); /* raises */
    }
    FutureIter *self = pool_take(&spare_iterators, FutureIterType);
    if (self == NULL) {
        self = PyObject_GC_New(FutureIter, FutureIterType);
    }
    if (self != NULL) {
        self->future = (Future *)Py_NewRef(future);
        self->stop = NULL;
        PyObject_GC_Track(self);
    }
    return (PyObject *)self;
}

static inline PySendResult
advance(Future *future, PyObject **result)
{
    if (future->state != FUTURE_PENDING) {
        *result = future_result(future);
        return *result == NULL ? PYGEN_ERROR : PYGEN_RETURN;
    }
    if (unlikely(future->blocking)) {
        *result = NULL;
        PyErr_SetString(PyExc_RuntimeError, "await wasn't used with future");
        return PYGEN_ERROR;
    }
    future->blocking = 1;
    *result = Py_NewRef(future);
    return PYGEN_NEXT;
}

static PySendResult
FutureIter_am_send(PyObject *self, PyObject *ignored, PyObject **result)
{
    Future *future = ((FutureIter *)self)->future;
    PySendResult status;
    WITH_OBJECT_LOCKED(future, status = advance(future, result));
    return status;
}

static PyObject *
FutureIter_next(FutureIter *self)
{
    PyObject *result;
    if (FutureIter_am_send((PyObject *)self, Py_None, &result) != PYGEN_RETURN) {
        return result;
    }
    /* The only reference is that of an `await` expression, which now ends. */
    if (likely(is_only_reference(self) && self->stop == NULL)) {
        self->stop = return_reusing_stop(result);
        return NULL;
    }
    return return_from_next(result);
}

static PyObject *
FutureIter_send(PyObject *self, PyObject *ignored)
{
    PyObject *result;
    PySendResult status = FutureIter_am_send(self, Py_None, &result);
    return status == PYGEN_RETURN ? return_from_send(result) : result;
}

static PyObject *
FutureIter_throw(PyObject *self, PyObject *const *args, Py_ssize_t nargs)
{
    if (nargs == 1 && PyExceptionInstance_Check(args[0])) {
        PyErr_SetRaisedException(Py_NewRef(args[0]));
        return NULL;
    }
    /* The other forms, with their errors and warnings, are left to CPython's iterator. */
    PyObject *stock = layout.StockFuture->tp_iter((PyObject *)((FutureIter *)self)->future);
    if (stock == NULL) {
        return NULL;
    }
    PyObject *result =
        call_inherited((PyObject *)Py_TYPE(stock), STR(throw), stock, args, nargs, NULL);
    Py_DECREF(stock);
    return result;
}

static PyObject *
FutureIter_close(PyObject *self, PyObject *unused)
{
    return Py_NewRef(Py_None);
}

static int
FutureIter_traverse(FutureIter *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->future);
    Py_VISIT(self->stop);
    return 0;
}

static void
FutureIter_dealloc(FutureIter *self)
{
    PyObject_GC_UnTrack(self);
    Future *future = self->future;
    PyObject *stop = self->stop;
    pool_free(&spare_iterators, self);
    if (stop != NULL) {
        recycle_stop(stop);
    }
    Py_DECREF(future);
}

int
await_init_type(void)
{
    static PyMethodDef methods[] = {
        {"send", FutureIter_send, METH_O, NULL},
        {"throw", AS_METHOD(FutureIter_throw), METH_FASTCALL, NULL},
        {"close", FutureIter_close, METH_NOARGS, NULL},
        {0},
    };
    /* No tp_clear: a cycle through the iterator also passes through an object that has one. */
    PyType_Slot slots[] = {
        {Py_tp_dealloc, FutureIter_dealloc},
        {Py_tp_traverse, FutureIter_traverse},
        {Py_tp_iter, PyObject_SelfIter},
        {Py_tp_iternext, FutureIter_next},
        {Py_am_send, FutureIter_am_send},
        {Py_tp_methods, methods},
        {0},
    };
    PyType_Spec spec = {
        .name = "aioev._core.FutureIter",
        .basicsize = sizeof(FutureIter),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE |
                 Py_TPFLAGS_DISALLOW_INSTANTIATION,
        .slots = slots,
    };
    FutureIterType = (PyTypeObject *)PyType_FromSpec(&spec);
    if (FutureIterType == NULL) {
        return -1;
    }
    stop_counting_references(FutureIterType);
    return 0;
}
