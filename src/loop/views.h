/* The ready queue and the timers as Python code finds them, behind `_ready` and `_scheduled`. */
#pragma once

#include "loop/loop.h"

/* Methods of LoopCore. */
extern PyMethodDef view_methods[];
