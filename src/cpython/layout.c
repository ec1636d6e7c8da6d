#include "cpython/layout.h"

#include "support/calls.h"

Layout layout;

/* How many unnamed tasks aioev._probe creates. */
enum { PROBE_TASKS = 3 };

#define ADDRESS(object, field) #field, (unsigned long long)(uintptr_t)(object)->field
#define NUMBER(object, field) #field, (int)(object)->field

/* The newest task links to the ring's head, which follows the running task in the thread state. */
static void
find_task_ring(Task *newest)
{
#if PYTHON_3_14
    size_t offset = (uintptr_t)newest->link.next - (uintptr_t)PyThreadState_Get();
    if (offset > layout.running_task_offset && offset < layout.running_task_offset + 64 &&
        newest->link.next->previous == &newest->link) {
        layout.task_ring_offset = offset;
    }
#endif
}

/* The fields of an object as the mirror sees them. Pointers are numbers: they may be wrong. */
static PyObject *
read_fields(PyObject *unused, PyObject *object)
{
    if (Py_IS_TYPE(object, (PyTypeObject *)state.StockFuture)) {
        Future *future = (Future *)object;
        return Py_BuildValue("{sKsKsKsKsKsKsKsKsKsisisi}", ADDRESS(future, loop),
                             ADDRESS(future, first_callback), ADDRESS(future, first_context),
                             ADDRESS(future, later_callbacks), ADDRESS(future, exception),
                             ADDRESS(future, exception_traceback), ADDRESS(future, result),
                             ADDRESS(future, source_traceback), ADDRESS(future, cancel_message),
                             NUMBER(future, state), NUMBER(future, log_exception),
                             NUMBER(future, blocking));
    }
    if (Py_IS_TYPE(object, (PyTypeObject *)state.StockTask)) {
        Task *task = (Task *)object;
        find_task_ring(task);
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
    if (Py_TYPE(object)->tp_basicsize != sizeof(StockStep)) {
        return PyDict_New();
    }
    StockStep *step = (StockStep *)object;
    return Py_BuildValue("{sKsK}", ADDRESS(step, task), ADDRESS(step, exception));
}

/* CPython numbers its tasks from a counter in its module state. Sharing it keeps names unique. */
static uint64_t *
find_task_counter(uint64_t *words, const uint64_t *before, size_t count)
{
    static uint64_t own_counter;
    for (size_t i = 0; i < count; i++) {
        if (words[i] == before[i] + PROBE_TASKS) {
            words[i] = before[i];
            return &words[i];
        }
    }
    return &own_counter;
}

/* Returns 1 if the structs are as mirrored, 0 if not, or -1. */
static int
run_probe(void)
{
    static PyMethodDef reader = {"read_fields", read_fields, METH_O, NULL};
    uint64_t before[64];
    uint64_t *words = PyModule_GetState(state.asyncio_c);
    size_t count = 0;
    if (words != NULL) {
        count = Py_MIN(sizeof before, (size_t)PyModule_GetDef(state.asyncio_c)->m_size) / 8;
        memcpy(before, words, count * 8);
    }
    PyObject *probe = import_name("aioev._probe", "probe");
    PyObject *read = probe == NULL ? NULL : PyCFunction_New(&reader, NULL);
    PyObject *found =
        read == NULL ? NULL : PyObject_CallFunction(probe, "Oi", read, words ? PROBE_TASKS : 0);
    Py_XDECREF(probe);
    Py_XDECREF(read);
    if (found == NULL) {
        return -1;
    }
    layout.task_counter = find_task_counter(words, before, count);
    int matches = found != Py_None && (!PYTHON_3_14 || layout.task_ring_offset != 0);
    PyObject *step, *wakeup;
    if (matches && !PyArg_ParseTuple(found, "OO!", &step, &PyCFunction_Type, &wakeup)) {
        matches = -1;
    } else if (matches) {
        layout.StockStep = (PyTypeObject *)Py_NewRef(Py_TYPE(step));
        layout.stock_wakeup = ((PyCFunctionObject *)wakeup)->m_ml;
    }
    Py_DECREF(found);
    return matches;
}

#if PYTHON_3_14
/* asyncio's slots follow the public part of the thread state, and move between patch releases. */
static size_t
find_in_thread_state(PyObject *marker)
{
    const char *thread = (const char *)PyThreadState_Get();
    for (size_t at = sizeof(PyThreadState); at < sizeof(PyThreadState) + 256;
         at += sizeof(PyObject *)) {
        if (*(PyObject *const *)(thread + at) == marker) {
            return at;
        }
    }
    return 0;
}

static int
find_thread_slots(void)
{
    PyObject *loop_marker = (PyObject *)state.LoopCore, *task_marker = (PyObject *)state.Handle;
    PyObject *loop = PyObject_CallNoArgs(state.get_running_loop);
    if (loop == NULL) {
        return -1;
    }
    PyObject *task = NULL;
    if (discard_result(call_function(state.set_running_loop, loop_marker)) == 0) {
        task = call_function(state.swap_current_task, loop_marker, task_marker);
    }
    if (task != NULL) {
        layout.running_loop_offset = find_in_thread_state(loop_marker);
        layout.running_task_offset = find_in_thread_state(task_marker);
        discard_result(call_function(state.swap_current_task, loop_marker, task));
        Py_DECREF(task);
    }
    PyObject *exception = PyErr_GetRaisedException();
    discard_result(call_function(state.set_running_loop, loop));
    Py_DECREF(loop);
    if (error_restore(exception) < 0) {
        return -1;
    }
    return layout.running_loop_offset != 0 && layout.running_task_offset != 0;
}
#else
static int
find_thread_slots(void)
{
    return 1;
}
#endif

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
    PyTypeObject *future = (PyTypeObject *)state.StockFuture;
    PyTypeObject *task = (PyTypeObject *)state.StockTask;
    int matches = PyType_Check(future) && future->tp_basicsize == sizeof(Future) &&
                  PyType_Check(task) && task->tp_basicsize == sizeof(Task);
    if (matches > 0) {
        matches = find_thread_slots();
    }
    if (matches > 0) {
        matches = run_probe();
    }
    if (matches > 0) {
        layout.verified = true;
        layout.StockFuture = future;
        layout.StockTask = task;
        find_gathering_future();
    }
    return Py_MIN(matches, 0);
}
