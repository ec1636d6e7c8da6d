/* Feeding asyncio's StreamReader without running its Python code. */
#pragma once

#include "cpython/state.h"

/* Do what `protocol.data_received(data)` would, if the protocol and its reader are asyncio's own.
 * Returns how many bytes it took, or -1. The call is still to be made for any others. */
Py_ssize_t stream_reader_feed(PyObject *protocol, const char *data, size_t size);
