/* The attempts that the loop's sock_*() coroutines make between their waits. None of them blocks.
 *
 * The system call is made by the waiting task, after the wait. So a cancelled call has taken
 * nothing from the socket. */
#pragma once

#include "cpython/state.h"

/* Methods of LoopCore. */
extern PyMethodDef sockets_loop_methods[];
