/* Transports for the two ends of a pipe. The writing end queues and sends as a stream does. */
#pragma once

#include "cpython/state.h"

/* Methods of LoopCore. */
extern PyMethodDef pipe_loop_methods[];

int pipe_init_types(void);
