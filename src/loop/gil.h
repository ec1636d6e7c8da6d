/* Letting other threads run: in a wait, and now and then in a loop that is never idle. */
#pragma once

#include "loop/loop.h"

/* These keep `loop->pause`. gil_report_pause() must follow, once Python code may run. */
PyThreadState *gil_release(Loop *loop);
void gil_take_back(Loop *loop, PyThreadState *thread);
int gil_report_pause(Loop *loop);

/* Let in a thread that waits for the GIL, and signal handlers, which callbacks in C never would. */
int gil_offer(Loop *loop);

/* Once a turn, unless it waits. */
static inline int
gil_offer_if_due(Loop *loop)
{
    return likely(--loop->offers.turns_left > 0) ? 0 : gil_offer(loop);
}
