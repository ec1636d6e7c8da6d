/* The datagram transport, for UDP and Unix sockets. */
#pragma once

#include "cpython/state.h"

extern PyTypeObject *DatagramType;

/* Methods of LoopCore. */
extern PyMethodDef datagram_loop_methods[];

int datagram_init_type(void);
