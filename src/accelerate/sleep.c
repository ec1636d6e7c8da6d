/* asyncio.sleep() */
#include "accelerate/futures.h"
#include "loop/schedule.h"

static inline PyObject *
promised_result(Attempt *attempt)
{
    return attempt->nargs > 1 ? attempt->args[1] : Py_None;
}

static Outcome
sleep_start(Attempt *attempt)
{
    double delay;
    if (!read_seconds(attempt->args[0], &delay)) {
        return DECLINED;
    }
    if (delay <= 0) {
        return WAITING;
    }
    attempt->waiter = future_create(attempt->loop);
    if (attempt->waiter == NULL) {
        return FAILED;
    }
    PyObject *args[] = {attempt->waiter, promised_result(attempt)};
    attempt->timer = schedule_later(attempt->loop, attempt->args[0],
                                    state.set_result_unless_cancelled, args, 2, NULL);
    return attempt->timer == NULL ? FAILED : WAITING;
}

static Outcome
sleep_resume(Attempt *attempt, PyObject *error)
{
    if (attempt->timer == NULL) {
        return attempt_return(attempt, Py_NewRef(promised_result(attempt)));
    }
    return returned_unless(timer_cancel(attempt->timer) < 0);
}

const CVersion sleep_versions[] = {
    {"sleep", FAST_SLEEP, NULL, 1, 2, .start = sleep_start, .resume = sleep_resume},
    {0},
};
