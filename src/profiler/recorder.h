/* Records what holds the loop, for `aioev profile`. A loop owns a reference to its recorder. */
#pragma once

#include "loop/loop.h"
#include "task/layout.h"

/* Methods of LoopCore. */
extern PyMethodDef recorder_methods[];

/* Create the recorder's types, and add what Python needs of them to the module. */
int recorder_init(PyObject *module);

/* turn_run_entry(), recorded. The loop calls it for each entry while it has a recorder. */
int recorder_run_entry(Loop *loop, const Entry *entry);

/* Call `step(task)`, an eager task's first step, and record it apart from the step around it. */
int recorder_run_eagerly(Loop *loop, Task *task, int (*step)(Task *task));
