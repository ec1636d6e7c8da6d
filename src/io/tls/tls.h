/* The TLS transport: a layer over a stream transport, or over another TLS transport.
 *
 * What it encrypts goes straight to the transport below, which buffers it. That one reaches this
 * layer only through its TransportOps. */
#pragma once

#include "cpython/state.h"

extern PyTypeObject *TlsType;

/* Methods of LoopCore. */
extern PyMethodDef tls_loop_methods[];

int tls_init_type(void);
