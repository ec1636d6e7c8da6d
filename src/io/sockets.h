/* The attempts that the sock_*() coroutines make between their waits. None of them blocks. */
#pragma once

#include "cpython/state.h"

/* Methods of LoopCore. */
extern PyMethodDef sockets_loop_methods[];
