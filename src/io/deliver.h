/* Handing received bytes to a stream's protocol. -1 is the protocol's exception, or our own. */
#pragma once

#include "io/transport.h"

/* For a transport whose delivery is not DELIVER_INTO_BUFFER. `data` stays valid for the call. */
int deliver_bytes(Transport *transport, const char *data, size_t size);

/* Whether deliver_bytes() would only copy the data into an object for deliver_object(). */
static inline bool
deliver_needs_object(Transport *transport)
{
    return transport->delivery == DELIVER_BYTES &&
           !Py_IS_TYPE(transport->protocol, (PyTypeObject *)state.StreamReaderProtocol);
}

/* `protocol.data_received(bytes)`. The reference is stolen, and NULL if creating it failed. */
int deliver_object(Transport *transport, PyObject *bytes);

/* Ask a BufferedProtocol where to put bytes. Unless that fails, deliver_filled() must follow. */
int deliver_get_buffer(Transport *transport, Py_ssize_t size_hint, Py_buffer *view);

/* Release the buffer, and call buffer_updated() if `size` is positive. */
int deliver_filled(Transport *transport, Py_buffer *view, Py_ssize_t size);

/* Returns whether the protocol wants the transport kept open, or -1. */
int deliver_eof(Transport *transport);
