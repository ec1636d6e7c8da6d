/* The stream transport's reading side. */
#pragma once

#include "io/transport.h"

/* The socket is readable. One read per turn, so that a busy connection starves no other. */
int stream_read(Transport *transport, PyObject *unused);
