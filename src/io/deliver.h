/* Handing received bytes to a stream's protocol. -1 is the protocol's exception, or our own. */
#pragma once

#include "io/transport.h"

/* For a transport whose delivery is not DELIVER_INTO_BUFFER. `data` stays valid for the call. */
int deliver_bytes(Transport *transport, const char *data, size_t size);

/* Ask a BufferedProtocol where to put bytes. Unless that fails, deliver_filled() must follow. */
int deliver_get_buffer(Transport *transport, Py_ssize_t size_hint, Py_buffer *view);

/* Release the buffer, and call buffer_updated() if `size` is positive. */
int deliver_filled(Transport *transport, Py_buffer *view, Py_ssize_t size);

/* Returns whether the protocol wants the transport kept open, or -1. */
int deliver_eof(Transport *transport);
