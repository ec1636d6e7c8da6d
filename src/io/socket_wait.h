/* The waits of the sock_*() coroutines: a future that is done once a socket is ready. */
#pragma once

#include "cpython/state.h"

/* Methods of LoopCore. */
extern PyMethodDef socket_wait_loop_methods[];
