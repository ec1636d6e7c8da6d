/* Future. Functions that take a `Future *` work on stock futures and on tasks too, and expect the
 * caller to hold the object's critical section. Any of them may run Python code. */
#pragma once

#include "cpython/layout.h"
#include "loop/loop.h"

/* Methods of LoopCore. */
extern PyMethodDef future_loop_methods[];

int future_init_type(void);

/* A Future or Task whose methods are known: exactly aioev's or CPython's, or gather()'s. */
static inline bool
future_is_exact(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    return type == layout.Future || type == layout.Task || type == layout.StockTask ||
           type == layout.StockFuture ||
           (type == layout.Gathering && class_version(type) == layout.gathering_version);
}

/* `loop.create_future()`, overridden or not. */
PyObject *future_create(Loop *loop);

/* Give any kind of future its result, or its exception, unless it is done. These take the lock. */
int future_resolve(PyObject *future, PyObject *result);
int future_reject(PyObject *future, PyObject *exception);

/* These three raise InvalidStateError unless the future is pending. */
int future_set_result(Future *future, PyObject *result);
int future_set_exception(Future *future, PyObject *exception); /* an instance; no StopIteration */
int future_set_cancelled(Future *future, PyObject *message);   /* `message` may be NULL */

int future_add_callback(Future *future, PyObject *callback, PyObject *context);

/* Likewise, with a copy of the current context. */
int future_add_callback_here(Future *future, PyObject *callback);

/* The CancelledError to raise for it. */
PyObject *future_cancelled_error(Future *future);

/* What result() would raise for a future that is done, in `*exception`; NULL if it has a result. */
int future_take_exception(Future *future, PyObject **exception);

/* `future.result()` */
PyObject *future_result(Future *future);

/* For the definition of Task. */
extern PyMethodDef future_shared_methods[];
extern PyGetSetDef future_getsets[];
