/* Task, and creating one. Its constructor and most methods are CPython's. */
#pragma once

#include "loop/loop.h"

/* Methods of LoopCore. */
extern PyMethodDef task_loop_methods[];

int task_init_type(void);

/* `loop.create_task(coroutine)`, overridden or not. */
PyObject *task_create(Loop *loop, PyObject *coroutine);
