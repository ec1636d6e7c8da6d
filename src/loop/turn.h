/* One turn of the loop: poll, collect due timers, run what is ready. */
#pragma once

#include "loop/entry.h"

/* Methods of LoopCore. */
extern PyMethodDef turn_methods[];
