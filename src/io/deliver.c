#include "io/deliver.h"

#include "io/stream_reader.h"
#include "support/calls.h"

int
deliver_object(Transport *transport, PyObject *bytes)
{
    int status =
        bytes == NULL ? -1 : discard_result(transport_call(transport, STR(data_received), bytes));
    Py_XDECREF(bytes);
    return status;
}

int
deliver_bytes(Transport *transport, const char *data, size_t size)
{
    Py_ssize_t taken = 0, total = (Py_ssize_t)size;
    if (!deliver_needs_object(transport)) {
        PyObject *protocol = Py_NewRef(transport->protocol);
        if (transport->delivery == DELIVER_TO_TLS) {
            taken = ((Transport *)protocol)->ops->receive(protocol, data, size) < 0 ? -1 : total;
        } else {
            taken = stream_reader_feed(protocol, data, size);
        }
        Py_DECREF(protocol);
    }
    if (taken < 0 || taken == total) {
        return taken < 0 ? -1 : 0;
    }
    return deliver_object(transport, PyBytes_FromStringAndSize(data + taken, total - taken));
}

int
deliver_get_buffer(Transport *transport, Py_ssize_t size_hint, Py_buffer *view)
{
    PyObject *hint = PyLong_FromSsize_t(size_hint);
    PyObject *buffer = hint == NULL ? NULL : transport_call(transport, STR(get_buffer), hint);
    Py_XDECREF(hint);
    if (buffer == NULL) {
        return -1;
    }
    Py_ssize_t length = PyObject_Size(buffer);
    if (length == 0) {
        PyErr_SetString(PyExc_RuntimeError, "get_buffer() returned an empty buffer");
    }
    int status = (length > 0 && PyArg_Parse(buffer, "w*:recv_into", view)) ? 0 : -1;
    Py_DECREF(buffer);
    return status;
}

int
deliver_filled(Transport *transport, Py_buffer *view, Py_ssize_t size)
{
    PyBuffer_Release(view);
    if (size <= 0) {
        return 0;
    }
    PyObject *count = PyLong_FromSsize_t(size);
    if (count == NULL) {
        return -1;
    }
    int status = discard_result(transport_call(transport, STR(buffer_updated), count));
    Py_DECREF(count);
    return status;
}

int
deliver_eof(Transport *transport)
{
    if (transport->delivery != DELIVER_TO_TLS) {
        return result_is_true(transport_call(transport, STR(eof_received), NULL));
    }
    PyObject *above = Py_NewRef(transport->protocol);
    int status = ((Transport *)above)->ops->note_eof(above);
    Py_DECREF(above);
    return status;
}
