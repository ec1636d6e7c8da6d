/* Feeding asyncio's StreamReader without running its Python code. */
#pragma once

#include "state.h"

int stream_reader_init(void);

/* Do what `protocol.data_received(data)` would, if the protocol and its reader are asyncio's own
 * and the buffer stays under its limit. Returns 1 if so, 0 if the call is still to be made, or -1.
 */
int stream_reader_feed(PyObject *protocol, const char *data, size_t size);
