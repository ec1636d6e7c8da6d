/* Accepting connections: from the listening socket to a started stream. */
#pragma once

#include "cpython/state.h"

/* Methods of LoopCore. */
extern PyMethodDef listener_loop_methods[];
