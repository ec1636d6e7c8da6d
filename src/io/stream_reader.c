#include "io/stream_reader.h"

#include "cpython/patched.h"
#include "support/calls.h"
#include "task/future.h"

/* Whether the object is of exactly that class, with none of its methods replaced; or -1. */
static int
is_stock(PyObject *object, PyObject *class)
{
    int replaced =
        Py_IS_TYPE(object, (PyTypeObject *)class) ? patched_on(object, FAST_STREAM_READER) : 1;
    return replaced < 0 ? -1 : !replaced;
}

/* Whether the protocol has a stock reader that still takes data; or -1.
 * The caller releases `*reader` in any case. */
static int
find_reader(PyObject *protocol, PyObject **reader)
{
    int found = is_stock(protocol, state.StreamReaderProtocol);
    PyObject *reference = found > 0 ? PyObject_GetAttr(protocol, STR(_stream_reader_wr)) : NULL;
    if (reference == NULL) {
        return found == 0 ? 0 : -1;
    }
    found = PyWeakref_CheckRef(reference) ? PyWeakref_GetRef(reference, reader) : 0;
    Py_DECREF(reference);
    if (found > 0) {
        found = is_stock(*reader, state.StreamReader);
    }
    PyObject *at_eof = found > 0 ? PyObject_GetAttr(*reader, STR(_eof)) : NULL;
    if (at_eof == NULL) {
        return found == 0 ? 0 : -1;
    }
    found = at_eof == Py_False;
    Py_DECREF(at_eof);
    return found;
}

static int
append(PyObject *buffer, const char *data, Py_ssize_t size)
{
    int status;
    Py_BEGIN_CRITICAL_SECTION(buffer);
    Py_ssize_t held = PyByteArray_GET_SIZE(buffer);
    status = PyByteArray_Resize(buffer, held + size);
    if (status == 0) {
        memcpy(PyByteArray_AS_STRING(buffer) + held, data, (size_t)size);
    }
    Py_END_CRITICAL_SECTION();
    return status;
}

static int
wake(PyObject *reader)
{
    PyObject *waiter = PyObject_GetAttr(reader, STR(_waiter));
    bool failed = waiter == NULL ||
                  (waiter != Py_None && (PyObject_SetAttr(reader, STR(_waiter), Py_None) < 0 ||
                                         future_resolve(waiter, Py_None) < 0));
    Py_XDECREF(waiter);
    return failed ? -1 : 0;
}

static Py_ssize_t
feed(PyObject *reader, PyObject *buffer, const char *data, Py_ssize_t size)
{
    PyObject *limit = PyObject_GetAttr(reader, STR(_limit));
    if (limit == NULL) {
        return -1;
    }
    int overflow;
    long most = PyLong_CheckExact(limit) ? PyLong_AsLongAndOverflow(limit, &overflow) : -1;
    Py_DECREF(limit);
    if ((PyByteArray_GET_SIZE(buffer) + size + 1) / 2 <= most) {
        return (append(buffer, data, size) < 0 || wake(reader) < 0) ? -1 : size;
    }
    /* Past twice its limit the reader pauses the transport. That is left to its own feed_data(),
     * which needs only the last byte for it. */
    return append(buffer, data, size - 1) < 0 ? -1 : size - 1;
}

Py_ssize_t
stream_reader_feed(PyObject *protocol, const char *data, size_t size)
{
    assert(size > 0);
    PyObject *reader = NULL;
    Py_ssize_t taken = find_reader(protocol, &reader);
    if (taken > 0) {
        PyObject *buffer = PyObject_GetAttr(reader, STR(_buffer));
        taken = buffer == NULL ? -1 : 0;
        if (buffer != NULL && PyByteArray_CheckExact(buffer)) {
            taken = feed(reader, buffer, data, (Py_ssize_t)size);
        }
        Py_XDECREF(buffer);
    }
    Py_XDECREF(reader);
    return taken;
}
