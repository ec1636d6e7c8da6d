/* Records what holds the loop, for `aioev profile`. A loop owns a reference to its recorder. */
#pragma once

#include "cpython/layout.h"
#include "loop/loop.h"

typedef struct Recorder Recorder;

/* Methods of LoopCore. */
extern PyMethodDef recorder_methods[];

/* Create the recorder's types, and add what Python needs of them to the module. */
int recorder_init(PyObject *module);

extern const ObserverOps recorder_ops;
