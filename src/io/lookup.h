/* socket.getaddrinfo() for the usual arguments: at once for an address, in a thread for a name. */
#pragma once

#include "cpython/state.h"

extern PyTypeObject *LookupsType;

int lookup_init_type(void);
