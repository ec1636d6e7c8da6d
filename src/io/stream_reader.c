#include "io/stream_reader.h"

#include "support/calls.h"
#include "task/future.h"

/* The code of the two methods as asyncio wrote them; NULL if they were patched before import.
 * Some tracers replace a function's code in place, so the function alone proves nothing. */
static PyObject *data_received_code, *feed_data_code;

static int
find_original_code(PyObject *class, PyObject *name, PyObject **code)
{
    PyObject *function = class_attribute((PyTypeObject *)class, name);
    if (function == NULL || !PyFunction_Check(function)) {
        return 0;
    }
    PyObject *expected = PyUnicode_FromFormat("%s.%U", class_name((PyTypeObject *)class), name);
    if (expected == NULL) {
        return -1;
    }
    PyCodeObject *found = (PyCodeObject *)PyFunction_GET_CODE(function);
    if (PyUnicode_Compare(found->co_qualname, expected) == 0) {
        *code = Py_NewRef(found);
    }
    Py_DECREF(expected);
    return 0;
}

int
stream_reader_init(void)
{
    if (find_original_code(state.StreamReaderProtocol, STR(data_received), &data_received_code) <
        0) {
        return -1;
    }
    return find_original_code(state.StreamReader, STR(feed_data), &feed_data_code);
}

/* Whether `object.name` is that code, bound to the object; or -1. */
static int
method_is(PyObject *object, PyObject *name, PyObject *code)
{
    PyObject *method = PyObject_GetAttr(object, name);
    if (method == NULL) {
        return -1;
    }
    bool same = PyMethod_Check(method) && PyMethod_GET_SELF(method) == object &&
                PyFunction_Check(PyMethod_GET_FUNCTION(method)) &&
                PyFunction_GET_CODE(PyMethod_GET_FUNCTION(method)) == code;
    Py_DECREF(method);
    return same;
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

static int
find_reader(PyObject *protocol, PyObject **reader)
{
    int found = Py_IS_TYPE(protocol, (PyTypeObject *)state.StreamReaderProtocol)
                    ? method_is(protocol, STR(data_received), data_received_code)
                    : 0;
    PyObject *reference = found > 0 ? PyObject_GetAttr(protocol, STR(_stream_reader_wr)) : NULL;
    if (reference == NULL) {
        return found == 0 ? 0 : -1;
    }
    found = PyWeakref_CheckRef(reference) ? PyWeakref_GetRef(reference, reader) : 0;
    Py_DECREF(reference);
    if (found <= 0 || !Py_IS_TYPE(*reader, (PyTypeObject *)state.StreamReader)) {
        return status_of(found);
    }
    found = method_is(*reader, STR(feed_data), feed_data_code);
    PyObject *at_eof = found > 0 ? PyObject_GetAttr(*reader, STR(_eof)) : NULL;
    if (at_eof == NULL) {
        return found == 0 ? 0 : -1;
    }
    found = at_eof == Py_False;
    Py_DECREF(at_eof);
    return found;
}

/* As stream_reader_buffer(). The caller releases `*reader` in any case. */
static int
find_buffer(PyObject *protocol, PyObject **reader, PyObject **buffer)
{
    *reader = *buffer = NULL;
    int found = find_reader(protocol, reader);
    if (found <= 0) {
        return found;
    }
    *buffer = PyObject_GetAttr(*reader, STR(_buffer));
    if (*buffer == NULL) {
        return -1;
    }
    if (!PyByteArray_CheckExact(*buffer)) {
        Py_CLEAR(*buffer);
    }
    return 0;
}

int
stream_reader_buffer(PyObject *protocol, PyObject **buffer)
{
    PyObject *reader;
    int status = find_buffer(protocol, &reader, buffer);
    Py_XDECREF(reader);
    return status;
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
    /* Past twice the limit, asyncio pauses the transport. One byte is enough to make it. */
    bool fits = (PyByteArray_GET_SIZE(buffer) + size + 1) / 2 <= most;
    size -= !fits;
    return (append(buffer, data, size) < 0 || (fits && wake(reader) < 0)) ? -1 : size;
}

Py_ssize_t
stream_reader_feed(PyObject *protocol, const char *data, size_t size)
{
    PyObject *reader, *buffer;
    Py_ssize_t taken = find_buffer(protocol, &reader, &buffer);
    if (buffer != NULL) {
        taken = feed(reader, buffer, data, (Py_ssize_t)size);
        Py_DECREF(buffer);
    }
    Py_XDECREF(reader);
    return taken;
}
