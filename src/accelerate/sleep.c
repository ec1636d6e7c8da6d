/* asyncio.sleep() */
#include "accelerate/futures.h"
#include "loop/schedule.h"

static inline PyObject *
promised_result(Call *call)
{
    return call->nargs > 1 ? call->args[1] : Py_None;
}

static Outcome
sleep_start(Call *call)
{
    double delay;
    if (!read_seconds(call->args[0], &delay)) {
        return DECLINED;
    }
    if (delay <= 0) {
        return WAITING;
    }
    call->waiter = future_create(call->loop);
    if (call->waiter == NULL) {
        return FAILED;
    }
    PyObject *args[] = {call->waiter, promised_result(call)};
    call->timer =
        schedule_later(call->loop, call->args[0], state.set_result_unless_cancelled, args, 2, NULL);
    return call->timer == NULL ? FAILED : WAITING;
}

static Outcome
sleep_resume(Call *call, PyObject *error)
{
    if (call->timer == NULL) {
        return call_return(call, Py_NewRef(promised_result(call)));
    }
    return returned_unless(timer_cancel(call->timer) < 0);
}

const Helper sleep_helpers[] = {
    {"sleep", NULL, 1, 2, .start = sleep_start, .resume = sleep_resume},
    {0},
};
