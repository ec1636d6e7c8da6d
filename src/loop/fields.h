/* The fields of a loop that asyncio's inherited code and our Python share, as attributes. */
#pragma once

#include "loop/loop.h"

extern PyGetSetDef loop_fields[];
