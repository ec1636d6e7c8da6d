#include "io/write_methods.h"

#include "io/batch.h"
#include "support/calls.h"

int
check_data_type(PyObject *data, const char *expected)
{
    if (PyBytes_Check(data) || PyByteArray_Check(data) || PyMemoryView_Check(data)) {
        return 0;
    }
    PyErr_Format(PyExc_TypeError, "data argument must be a %s object, not '%s'", expected,
                 class_name(Py_TYPE(data)));
    return -1;
}

int
part_from_object(PyObject *data, Py_buffer *view, Part *part)
{
    if (likely(PyBytes_CheckExact(data))) {
        view->obj = NULL;
        *part = (Part){PyBytes_AS_STRING(data), (size_t)PyBytes_GET_SIZE(data), data};
        return 0;
    }
    if (PyObject_GetBuffer(data, view, PyBUF_SIMPLE) < 0) {
        return -1;
    }
    PyObject *base = PyMemoryView_Check(data) ? PyMemoryView_GET_BASE(data) : NULL;
    *part = (Part){view->buf, (size_t)view->len, (base && PyBytes_CheckExact(base)) ? base : NULL};
    return 0;
}

static PyObject *
Transport_write(Transport *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    static const Signature signature = {"write", {&STR(data)}, 1, 1, 1};
    const char *expected = PYTHON_3_13 ? "bytes, bytearray, or memoryview" : "bytes-like";
    PyObject *data;
    Py_buffer view;
    Part part;
    if (parse_arguments(&signature, args, nargs, kwnames, &data) < 0 ||
        check_data_type(data, expected) < 0 || part_from_object(data, &view, &part) < 0) {
        return NULL;
    }
    int status = batch_write(self, &part, 1, "write");
    if (view.obj != NULL) {
        PyBuffer_Release(&view);
    }
    return none_or_error(status);
}
LOCKED_KEYWORD_METHOD(Transport_write)

static int
write_items(Transport *self, PyObject *items)
{
    Py_ssize_t count = PyTuple_GET_SIZE(items), held = 0;
    Py_buffer *views = PyMem_Malloc((size_t)count * (sizeof(Py_buffer) + sizeof(Part)));
    if (views == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    Part *parts = (Part *)(views + count);
    while (held < count &&
           part_from_object(PyTuple_GET_ITEM(items, held), &views[held], &parts[held]) == 0) {
        held++;
    }
    int status = held < count ? -1 : batch_write(self, parts, (size_t)count, "writelines");
    for (Py_ssize_t i = 0; i < held; i++) {
        PyBuffer_Release(&views[i]);
    }
    PyMem_Free(views);
    return status;
}

static PyObject *
Transport_writelines(Transport *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    static const Signature signature = {"writelines", {&STR(list_of_data)}, 1, 1, 1};
    PyObject *items;
    if (parse_arguments(&signature, args, nargs, kwnames, &items) < 0) {
        return NULL;
    }
    items = PySequence_Tuple(items);
    int status = items == NULL ? -1 : write_items(self, items);
    Py_XDECREF(items);
    return none_or_error(status);
}
LOCKED_KEYWORD_METHOD(Transport_writelines)

PyMethodDef write_methods[] = {
    {"write", AS_METHOD(Transport_write_locked), METH_FASTCALL | METH_KEYWORDS,
     "write($self, /, data)\n--\n\n"},
    {"writelines", AS_METHOD(Transport_writelines_locked), METH_FASTCALL | METH_KEYWORDS,
     "writelines($self, /, list_of_data)\n--\n\n"},
    {0},
};
