/* The TLS transport: a layer over a stream transport, or over another TLS transport.
 *
 * It encrypts at once and queues nothing of its own, so buffering and back-pressure rest on
 * the transport below. */
#pragma once

#include "cpython/state.h"

extern PyTypeObject *TlsType;

/* Methods of LoopCore. */
extern PyMethodDef tls_loop_methods[];

int tls_init_type(void);

/* What the transport below tells the layer above it. These take that layer's critical section. */
int tls_receive(PyObject *tls, const char *data, size_t size);
int tls_note_eof(PyObject *tls);
int tls_note_lost(PyObject *tls, PyObject *reason);
