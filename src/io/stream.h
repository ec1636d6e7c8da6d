/* The stream transport, for TCP and Unix sockets. TLS runs on top of it. */
#pragma once

#include "io/transport.h"

typedef struct {
    Transport base;
    WriteQueue queue;
    PyObject *drained;   /* while sendfile() has the socket: a future for the queue to empty */
    uint64_t retry_turn; /* in which writelines() last tried the socket for the queue */
    bool wrote_eof;
} Stream;

/* The writing end of a pipe is a Stream too, and builds on these. */
extern const TransportOps stream_ops;
PyObject *stream_can_write_eof(PyObject *self, PyObject *unused);

extern PyTypeObject *StreamType;

/* Methods of LoopCore. */
extern PyMethodDef stream_loop_methods[];

int stream_init_type(void);

/* A stream with no descriptor yet; see transport_new(). */
Transport *stream_new(Loop *loop, PyObject *protocol, PyObject *context);

/* Set the socket's options, then transport_start(). */
int stream_start(Transport *stream, PyObject *server, PyObject *waiter);
