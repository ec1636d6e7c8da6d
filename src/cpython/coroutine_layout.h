/* From 3.14, `python -m asyncio ps` reads any task's coroutine from outside the process as a native
 * one, and gives up on the whole process if it finds nonsense. So an object that stands in for a
 * coroutine holds, in the same place, the byte with which a native one says that it has no frame.
 */
#pragma once

#include "cpython/compat.h"

enum {
    FRAME_STATE_OFFSET = sizeof(PyObject) + (6 * sizeof(void *)) + 3, /* of `cr_frame_state` */
    CLOSED_FRAME_STATE = PYTHON_3_15 ? 5 : 4,                         /* FRAME_CLEARED */
};

/* For Python: whether two native coroutines, one unstarted and one closed, bear that out. */
PyObject *check_coroutine_layout(PyObject *module, PyObject *args);
