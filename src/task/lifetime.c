#include "task/lifetime.h"

#include "cpython/registry.h"
#include "support/pool.h"

/* A spare's fields are as in a new object. */
static Pool spare_futures, spare_tasks;

Future *
future_allocate(PyTypeObject *type)
{
    Future *future = pool_take(type == layout.Task ? &spare_tasks : &spare_futures, type);
    if (future == NULL) {
        return (Future *)PyType_GenericAlloc(type, 0);
    }
    PyObject_GC_Track(future);
    return future;
}

#if PYTHON_3_13
static int
stop_at_first(PyObject *object, void *unused)
{
    return 1;
}
#endif

static inline bool
has_attributes(Future *future)
{
#if PYTHON_3_13
    return PyObject_VisitManagedDict((PyObject *)future, stop_at_first, NULL) != 0;
#else
    return future->dict != NULL;
#endif
}

/* CPython's tp_clear would also retire the room for attributes, which slows every method call. */
static inline void
blank_future(Future *future)
{
    Py_CLEAR(future->loop);
    Py_CLEAR(future->first_callback);
    Py_CLEAR(future->first_context);
    Py_CLEAR(future->later_callbacks);
    Py_CLEAR(future->result);
    Py_CLEAR(future->exception);
    Py_CLEAR(future->exception_traceback);
    Py_CLEAR(future->source_traceback);
    Py_CLEAR(future->cancel_message);
    Py_CLEAR(future->cancelled_error);
#if PYTHON_3_14
    Py_CLEAR(future->awaited_by);
    future->awaited_by_is_set = 0;
#endif
    future->state = FUTURE_PENDING;
    future->log_exception = future->blocking = 0;
}

static inline void
blank_task(Task *task)
{
    Py_CLEAR(task->context);
    Py_CLEAR(task->coroutine);
    Py_CLEAR(task->name);
    Py_CLEAR(task->waiter);
    task->must_cancel = 0;
    task->cancel_requests = 0;
}

void
future_dealloc(PyObject *self)
{
    Future *future = (Future *)self;
    PyTypeObject *type = Py_TYPE(self);
    bool is_task =
        type != layout.Future && (type == layout.Task || PyType_IsSubtype(type, layout.StockTask));
    if (unlikely((is_task && future->state == FUTURE_PENDING) || future->log_exception) &&
        PyObject_CallFinalizerFromDealloc(self) < 0) {
        return;
    }
    /* Only now, because the finalizer's exception handler may have registered it. */
    if (is_task && unlikely(registry_links_to((Task *)self))) {
        layout.StockTask->tp_dealloc(self); /* which unlinks it */
        return;
    }
    PyObject_GC_UnTrack(self);
    Py_TRASHCAN_BEGIN(self, future_dealloc);
    clear_weak_references(self);
    if (likely(POOL_CAPACITY > 0 && (type == layout.Future || type == layout.Task) &&
               !has_attributes(future) && !PyObject_GC_IsFinalized(self))) {
        blank_future(future);
        if (is_task) {
            blank_task((Task *)self);
        }
        pool_free(is_task ? &spare_tasks : &spare_futures, self);
    } else {
        (is_task ? layout.StockTask : layout.StockFuture)->tp_clear(self);
        type->tp_free(self);
        Py_DECREF(type);
    }
    Py_TRASHCAN_END;
}
