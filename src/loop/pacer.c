#include "loop/pacer.h"

int
pacer_init(PyObject *module)
{
    return 0;
}

int
pacer_enter(void)
{
    return 0;
}

int
pacer_leave(void)
{
    return 0;
}

int
pacer_before_sleep(double timeout)
{
    return 0;
}
