#include "cpython/running.h"

#include <pthread.h>

static PyObject *
ask_asyncio(void)
{
    PyObject *loop = PyObject_CallNoArgs(state.get_running_loop);
    if (unlikely(loop == NULL)) {
        PyErr_Clear(); /* asyncio's code will meet the same error */
    }
    return loop;
}

#if PYTHON_3_12

PyObject *
running_loop_by_asking(void)
{
    return ask_asyncio();
}

#else

/* Python 3.11 calls getpid() for each answer, to notice a fork, and that costs more than a whole
 * Queue.put(). It keeps the loop in the thread's dict, so the last answer holds until a fork, or
 * until that dict changes. No two dicts ever have the same version (PEP 509). */
static uint64_t answered_as_of;
static PyObject *answer; /* borrowed from that dict */

static void
forget_answer(void)
{
    answered_as_of = 0;
}

PyObject *
running_loop_by_asking(void)
{
    static bool hears_of_forks;
    hears_of_forks = hears_of_forks || pthread_atfork(NULL, NULL, forget_answer) == 0;
    PyDictObject *dict = (PyDictObject *)PyThreadState_GetDict();
    if (unlikely(dict == NULL || !hears_of_forks || !layout.verified)) {
        return ask_asyncio();
    }
    if (likely(dict->ma_version_tag == answered_as_of)) {
        return Py_XNewRef(answer);
    }
    answer = ask_asyncio();
    answered_as_of = answer == NULL ? 0 : dict->ma_version_tag;
    return answer;
}

#endif
