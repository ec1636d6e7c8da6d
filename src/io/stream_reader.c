#include "io/stream_reader.h"

#include "calls.h"
#include "task/future.h"

/* The code of the two methods as asyncio wrote them; NULL if they were patched before import.
 * Some tracers replace a function's code in place, so the function alone proves nothing. */
static PyObject *data_received_code, *feed_data_code;

static int
find_original_code(PyObject *class, PyObject *name, PyObject **code)
{
    PyObject *function = _PyType_Lookup((PyTypeObject *)class, name);
    if (function == NULL || !PyFunction_Check(function)) {
        return 0;
    }
    PyObject *expected = PyUnicode_FromFormat("%s.%U", _PyType_Name((PyTypeObject *)class), name);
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
append_and_wake(PyObject *reader, PyObject *buffer, PyObject *waiter, const char *data, size_t size)
{
    int status;
    Py_BEGIN_CRITICAL_SECTION(buffer);
    Py_ssize_t held = PyByteArray_GET_SIZE(buffer);
    status = PyByteArray_Resize(buffer, held + (Py_ssize_t)size);
    if (status == 0) {
        memcpy(PyByteArray_AS_STRING(buffer) + held, data, size);
    }
    Py_END_CRITICAL_SECTION();
    if (status < 0 || waiter == Py_None) {
        return status;
    }
    return PyObject_SetAttr(reader, STR(_waiter), Py_None) < 0 ? -1
                                                               : future_resolve(waiter, Py_None);
}

static int
feed(PyObject *reader, const char *data, size_t size)
{
    enum { AT_EOF, LIMIT, BUFFER, WAITER, FIELD_COUNT };
    PyObject *names[] = {STR(_eof), STR(_limit), STR(_buffer), STR(_waiter)};
    PyObject *fields[FIELD_COUNT];
    int count = 0;
    while (count < FIELD_COUNT &&
           (fields[count] = PyObject_GetAttr(reader, names[count])) != NULL) {
        count++;
    }
    int status = count < FIELD_COUNT ? -1 : 0;
    if (status == 0 && fields[AT_EOF] == Py_False && PyLong_CheckExact(fields[LIMIT]) &&
        PyByteArray_CheckExact(fields[BUFFER])) {
        int overflow;
        long limit = PyLong_AsLongAndOverflow(fields[LIMIT], &overflow);
        /* Past twice the limit, asyncio pauses the transport. */
        if ((PyByteArray_GET_SIZE(fields[BUFFER]) + (Py_ssize_t)size + 1) / 2 <= limit) {
            status =
                append_and_wake(reader, fields[BUFFER], fields[WAITER], data, size) < 0 ? -1 : 1;
        }
    }
    while (count > 0) {
        Py_DECREF(fields[--count]);
    }
    return status;
}

int
stream_reader_feed(PyObject *protocol, const char *data, size_t size)
{
    if (!Py_IS_TYPE(protocol, (PyTypeObject *)state.StreamReaderProtocol)) {
        return 0;
    }
    int status = method_is(protocol, STR(data_received), data_received_code);
    if (status <= 0) {
        return status;
    }
    PyObject *reference = PyObject_GetAttr(protocol, STR(_stream_reader_wr)), *reader = NULL;
    if (reference == NULL) {
        return -1;
    }
    status = PyWeakref_CheckRef(reference) ? PyWeakref_GetRef(reference, &reader) : 0;
    Py_DECREF(reference);
    if (status > 0) {
        status = Py_IS_TYPE(reader, (PyTypeObject *)state.StreamReader)
                     ? method_is(reader, STR(feed_data), feed_data_code)
                     : 0;
        status = status > 0 ? feed(reader, data, size) : status;
        Py_DECREF(reader);
    }
    return status;
}
