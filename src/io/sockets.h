/* The attempts that the sock_*() coroutines make, none of which blocks, and the waits between. */
#pragma once

#include "cpython/state.h"

/* Methods of LoopCore. */
extern PyMethodDef sockets_loop_methods[];
