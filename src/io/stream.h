/* The stream transport, for TCP and Unix sockets. TLS runs on top of it. */
#pragma once

#include "io/transport.h"

extern PyTypeObject *StreamType;

/* Methods of LoopCore. */
extern PyMethodDef stream_loop_methods[];

int stream_init_type(void);

/* A stream with no descriptor yet; see transport_new(). */
Transport *stream_new(Loop *loop, PyObject *protocol, PyObject *context);

/* Set the socket's options, then transport_start(). */
int stream_start(Transport *stream, PyObject *server, PyObject *waiter);
