#include "loop/recorder.h"

#include "loop/turn.h"

PyMethodDef recorder_methods[] = {{0}};

int
recorder_init(PyObject *module)
{
    return 0;
}

int
recorder_run_entry(Loop *loop, const Entry *entry)
{
    return turn_run_entry(loop, entry);
}
