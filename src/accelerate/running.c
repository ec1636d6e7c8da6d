#include "accelerate/running.h"

#include <pthread.h>

static PyObject *
ask_asyncio(void)
{
    PyObject *loop = PyObject_CallNoArgs(borrowed.get_running_loop);
    if (unlikely(loop == NULL)) {
        PyErr_Clear(); /* asyncio's code will meet the same error */
    }
    return loop;
}

#if PYTHON_3_12

PyObject *
find_running_loop(void)
{
    return ask_asyncio();
}

#else

/* Python 3.11 makes a system call for each answer, to notice a fork, and that costs more than most
 * helpers. This is what it keeps in the thread's dict. */
typedef struct {
    PyObject_HEAD
    PyObject *loop;
    pid_t pid;
} Holder;

static PyTypeObject *holder_type; /* once a holder has agreed with asyncio in this process */
static pid_t own_pid;

static void
forget_holder_type(void)
{
    holder_type = NULL;
}

static COLD void
check_holder(Holder *holder, PyObject *running)
{
    static bool hears_of_forks;
    hears_of_forks = hears_of_forks || pthread_atfork(NULL, NULL, forget_holder_type) == 0;
    PyTypeObject *type = Py_TYPE(holder);
    own_pid = getpid();
    if (hears_of_forks && strcmp(type->tp_name, "_RunningLoopHolder") == 0 &&
        type->tp_basicsize == sizeof(Holder) && !PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) &&
        holder->loop == running && holder->pid == own_pid) {
        holder_type = type;
    }
}

PyObject *
find_running_loop(void)
{
    PyObject *dict = layout.verified ? PyThreadState_GetDict() : NULL;
    Holder *holder =
        dict == NULL ? NULL : (Holder *)PyDict_GetItem(dict, NAME(__asyncio_running_event_loop__));
    if (likely(holder != NULL && Py_IS_TYPE(holder, holder_type) && holder->pid == own_pid)) {
        return Py_NewRef(holder->loop);
    }
    PyObject *running = ask_asyncio(); /* which runs no Python code */
    if (holder != NULL && running != NULL) {
        check_holder(holder, running);
    }
    return running;
}

#endif
