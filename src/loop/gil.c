#include "loop/gil.h"

/* asyncio lets go of the GIL in every turn. Our turns can be shorter than that takes, or than
 * reading the clock, so the number of turns between two offers follows their length. */
#define OFFER_INTERVAL 20e-6
enum { MOST_TURNS_BETWEEN_OFFERS = 64 };

/* Letting go takes longer than this only if it wakes a thread that waits. */
#define WAKING_TIME 1e-6

PyThreadState *
gil_release(Loop *loop)
{
    loop->pause.is_timed = loop->observer != NULL;
    if (unlikely(loop->pause.is_timed)) {
        loop->pause.began = platform_monotonic();
    }
    return PyEval_SaveThread();
}

void
gil_take_back(Loop *loop, PyThreadState *thread)
{
    if (unlikely(loop->pause.is_timed)) {
        loop->pause.woke = platform_monotonic();
    }
    PyEval_RestoreThread(thread);
    if (unlikely(loop->observer != NULL || loop->pause.is_timed)) {
        loop->pause.resumed = platform_monotonic();
    }
}

int
gil_report_pause(Loop *loop)
{
    const Observer *observer = loop->observer;
    bool is_wanted = unlikely(observer != NULL) && observer->ops->note_pause != NULL;
    return is_wanted && loop->pause.is_timed ? observer->ops->note_pause(loop) : 0;
}

static void
hand_over(Loop *loop)
{
    PyThreadState *thread = gil_release(loop);
    double released = platform_monotonic();
    if (released - loop->offers.latest > WAKING_TIME) {
        /* A woken thread needs a moment to start. Otherwise we would have the GIL back first. */
        nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
    }
    gil_take_back(loop, thread);
}

int
gil_offer(Loop *loop)
{
    Offers *offers = &loop->offers;
    double now = platform_monotonic();
    bool is_late = now - offers->latest > OFFER_INTERVAL;
    offers->stride = is_late ? 1 : Py_MIN(2 * offers->stride + 1, MOST_TURNS_BETWEEN_OFFERS);
    offers->turns_left = offers->stride;
    offers->latest = now;
    if (now >= offers->not_before && has_gil_rivals()) {
        hand_over(loop);
        /* Beside a thread that never blocks, the loop gets as long a share as it has given. */
        offers->latest = platform_monotonic();
        offers->not_before = offers->latest + Py_MAX(offers->latest - now, OFFER_INTERVAL);
        if (gil_report_pause(loop) < 0) {
            return -1;
        }
    }
    return PyErr_CheckSignals();
}
