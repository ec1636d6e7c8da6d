/* write() and writelines(): Python's buffers become parts for a transport's `write` operation. */
#pragma once

#include "io/transport.h"

extern PyMethodDef write_methods[];

/* Raise asyncio's TypeError unless `data` is bytes, a bytearray or a memoryview. */
int check_data_type(PyObject *data, const char *expected);

/* Describe any buffer as a part. Unless that fails, the caller ends with PyBuffer_Release(view). */
int part_from_object(PyObject *data, Py_buffer *view, Part *part);
