#include "cpython/layout.h"

#include "support/calls.h"

Layout layout;

#define ADDRESS(object, field) #field, (unsigned long long)(uintptr_t)(object)->field
#define NUMBER(object, field) #field, (int)(object)->field

/* The fields of an object as the mirror sees them. Pointers are numbers: they may be wrong.
 * An object of another size than the mirror has none. */
static PyObject *
read_fields(PyObject *unused, PyObject *object)
{
    Py_ssize_t size = Py_TYPE(object)->tp_basicsize;
    if (Py_IS_TYPE(object, (PyTypeObject *)state.StockFuture) && size == sizeof(Future)) {
        Future *future = (Future *)object;
        return Py_BuildValue("{sKsKsKsKsKsKsKsKsKsisisi}", ADDRESS(future, loop),
                             ADDRESS(future, first_callback), ADDRESS(future, first_context),
                             ADDRESS(future, later_callbacks), ADDRESS(future, exception),
                             ADDRESS(future, exception_traceback), ADDRESS(future, result),
                             ADDRESS(future, source_traceback), ADDRESS(future, cancel_message),
                             NUMBER(future, state), NUMBER(future, log_exception),
                             NUMBER(future, blocking));
    }
    if (Py_IS_TYPE(object, (PyTypeObject *)state.StockTask) && size == sizeof(Task)) {
        Task *task = (Task *)object;
        return Py_BuildValue(
            "{sKsKsKsKsKsisisi"
#if PYTHON_3_14
            "sKsisi"
#endif
            "}",
            ADDRESS(task, waiter), ADDRESS(task, coroutine), ADDRESS(task, name),
            ADDRESS(task, context), ADDRESS(task, cancelled_error), NUMBER(task, must_cancel),
            NUMBER(task, log_destroy_pending), NUMBER(task, cancel_requests)
#if PYTHON_3_14
                                                   ,
            ADDRESS(task, awaited_by), NUMBER(task, is_task), NUMBER(task, awaited_by_is_set)
#endif
        );
    }
    if (size != sizeof(StockStep)) {
        return PyDict_New();
    }
    StockStep *step = (StockStep *)object;
    return Py_BuildValue("{sKsK}", ADDRESS(step, task), ADDRESS(step, exception));
}

#if PYTHON_3_14
/* asyncio's slots follow the public part of the thread state, and move between patch releases.
 * The head of the ring of tasks comes last, and this thread's newest task links to it, so all
 * before it may be read. The task must be current, and its other fields proved. */
static PyObject *
find_thread_slots(PyObject *unused, PyObject *object)
{
    enum { FARTHEST_RING = sizeof(PyThreadState) + 512 };
    if (!Py_IS_TYPE(object, (PyTypeObject *)state.StockTask)) {
        Py_RETURN_FALSE;
    }
    const Task *task = (Task *)object;
    const char *thread = (const char *)PyThreadState_Get();
    size_t ring = (uintptr_t)task->link.next - (uintptr_t)thread;
    if (ring < sizeof(PyThreadState) || ring > FARTHEST_RING || ring % sizeof(void *) != 0 ||
        task->link.next->previous != &task->link) {
        Py_RETURN_FALSE;
    }
    layout.task_ring_offset = ring;
    for (size_t at = sizeof(PyThreadState); at < ring; at += sizeof(PyObject *)) {
        const PyObject *word = *(PyObject *const *)(thread + at);
        layout.running_loop_offset = word == task->loop ? at : layout.running_loop_offset;
        layout.running_task_offset = word == object ? at : layout.running_task_offset;
    }
    return PyBool_FromLong(layout.running_loop_offset != 0 && layout.running_task_offset != 0);
}
#endif

/* From 3.12, CPython numbers its tasks from a counter near the end of its module's state, and
 * sharing it keeps names unique. Task.__init__() calls its loop's get_debug(), counts, and calls
 * call_soon(). With both in C, no other thread runs in between while there is a GIL. The counter
 * is the one word that has gone up by one, to the very number that the task has got. */
enum { COUNTER_CANDIDATES = 3 };
static uint64_t words_before[COUNTER_CANDIDATES];

static uint64_t *
counter_candidates(void)
{
    PyModuleDef *definition = PyModule_GetDef(state.asyncio_c);
    Py_ssize_t size = definition == NULL ? 0 : definition->m_size;
    bool fits = size >= (Py_ssize_t)sizeof words_before && size % sizeof(uint64_t) == 0;
    PyErr_Clear();
    return fits ? (uint64_t *)((char *)PyModule_GetState(state.asyncio_c) + size) -
                      COUNTER_CANDIDATES
                : NULL;
}

static PyObject *
before_counting(PyObject *unused, PyObject *no_args)
{
    const uint64_t *words = counter_candidates();
    for (int i = 0; words != NULL && i < COUNTER_CANDIDATES; i++) {
        words_before[i] = shared_load(words[i]);
    }
    Py_RETURN_FALSE;
}

static PyObject *
after_counting(PyObject *unused, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    uint64_t *words = counter_candidates();
    const Task *task =
        (nargs == 1 && Py_IS_TYPE(args[0], layout.StockStep)) ? ((StockStep *)args[0])->task : NULL;
    if (words == NULL || task == NULL || task->name == NULL || !PyLong_Check(task->name)) {
        Py_RETURN_NONE;
    }
    uint64_t number = PyLong_AsUnsignedLongLongMask(task->name);
    for (int i = 0; i < COUNTER_CANDIDATES; i++) {
        /* Taking the number back lets the program's first task be Task-1. */
        if (words_before[i] == number - 1 &&
            __atomic_compare_exchange_n(&words[i], &(uint64_t){number}, number - 1, false,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
            layout.task_counter = &words[i];
            break;
        }
    }
    Py_RETURN_NONE;
}

/* `aioev._probe.function(tools)`, where `tools` is a module of these functions. */
static PyObject *
run_probe(const char *function)
{
    static PyMethodDef methods[] = {
        {"read_fields", read_fields, METH_O, NULL},
#if PYTHON_3_14
        {"find_thread_slots", find_thread_slots, METH_O, NULL},
#endif
        {"get_debug", before_counting, METH_NOARGS, NULL},
        {"call_soon", AS_METHOD(after_counting), METH_FASTCALL | METH_KEYWORDS, NULL},
        {0},
    };
    PyObject *probe = import_name("aioev._probe", function);
    PyObject *tools = probe == NULL ? NULL : PyModule_New("tools");
    bool is_ready = tools != NULL && PyModule_AddFunctions(tools, methods) == 0;
    PyObject *result = is_ready ? call_function(probe, tools) : NULL;
    Py_XDECREF(tools);
    Py_XDECREF(probe);
    return result;
}

static void
find_gathering_future(void)
{
    PyTypeObject *type = (PyTypeObject *)state.GatheringFuture;
    PyObject *names[] = {STR(add_done_callback), STR(result), STR(exception), STR(get_loop)};
    bool is_plain = PyType_Check(type) && type->tp_base == layout.StockFuture;
    for (size_t i = 0; is_plain && i < sizeof names / sizeof *names; i++) {
        is_plain = class_attribute(type, names[i]) == class_attribute(layout.StockFuture, names[i]);
    }
    if (is_plain && type->tp_version_tag != 0) {
        layout.Gathering = type;
        layout.gathering_version = type->tp_version_tag;
    }
}

int
layout_verify(void)
{
    static uint64_t own_counter;
    PyObject *found = run_probe("check_layout");
    if (found == NULL || found == Py_None) {
        return discard_result(found);
    }
    PyObject *step, *wakeup;
    if (PyArg_ParseTuple(found, "OO!", &step, &PyCFunction_Type, &wakeup)) {
        layout.StockStep = (PyTypeObject *)Py_NewRef(Py_TYPE(step));
        layout.stock_wakeup = ((PyCFunctionObject *)wakeup)->m_ml;
        layout.StockFuture = (PyTypeObject *)state.StockFuture;
        layout.StockTask = (PyTypeObject *)state.StockTask;
        layout.task_counter = &own_counter;
        layout.verified = true;
        find_gathering_future();
    }
    Py_DECREF(found);
    if (!layout.verified) {
        return -1;
    }
    return PYTHON_3_12 ? discard_result(run_probe("make_unnamed_task")) : 0;
}
