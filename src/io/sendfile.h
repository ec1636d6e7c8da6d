/* One step of loop.sendfile(), for a regular file. */
#pragma once

#include "cpython/state.h"

/* Methods of LoopCore. */
extern PyMethodDef sendfile_loop_methods[];
