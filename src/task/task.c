#include "task/task.h"

#include "cpython/patched.h"
#include "cpython/registry.h"
#include "cpython/subclass.h"
#include "support/calls.h"
#include "task/await.h"
#include "task/lifetime.h"
#include "task/step.h"

typedef struct {
    PyObject *name;    /* a str or NULL */
    PyObject *context; /* a Context or NULL */
    bool eager;
} Options;

/* Other kinds of coroutine, such as Cython's, that asyncio's Task has accepted. */
static PyObject *coroutine_types;
enum { MOST_COROUTINE_TYPES = 100 };

static inline int
is_accepted_coroutine(PyObject *object)
{
    return likely(PyCoro_CheckExact(object))
               ? 1
               : PySet_Contains(coroutine_types, (PyObject *)Py_TYPE(object));
}

static int
start(Task *task, bool eager)
{
#if PYTHON_3_12
    if (eager) {
        Loop *loop = (Loop *)task->loop;
        return unlikely(loop->observer != NULL)
                   ? loop->observer->ops->run_eagerly(loop, (PyObject *)task, step_eagerly)
                   : step_eagerly((PyObject *)task);
    }
#endif
    return step_schedule(task, NULL) < 0 ? -1 : registry_add(task);
}

static PyObject *
new_task(Loop *loop, PyObject *coroutine, const Options *options)
{
    PyObject *context = options->context ? Py_NewRef(options->context) : PyContext_CopyCurrent();
    PyObject *name = context == NULL ? NULL
                     : options->name ? Py_NewRef(options->name)
                                     : registry_next_name();
    Task *task = name == NULL ? NULL : (Task *)future_allocate(layout.Task);
    if (task == NULL) {
        Py_XDECREF(name);
        Py_XDECREF(context);
        return NULL;
    }
    task->loop = Py_NewRef(loop);
    task->coroutine = Py_NewRef(coroutine);
    task->context = context;
    task->name = name;
    task->log_destroy_pending = 1;
#if PYTHON_3_14
    task->is_task = 1;
#endif
#ifdef Py_GIL_DISABLED
    task->thread = this_thread_id();
#endif
    if (start(task, options->eager && loop->thread_id != NULL) < 0) {
        task->log_destroy_pending = 0; /* The caller hears of the failure. */
        Py_CLEAR(task);
    }
    return (PyObject *)task;
}

/* Returns false for anything unusual, which is left to asyncio. */
static bool
read_options(PyObject *const *values, PyObject *kwnames, Options *options)
{
    for (Py_ssize_t i = 0; kwnames != NULL && i < PyTuple_GET_SIZE(kwnames); i++) {
        PyObject *keyword = PyTuple_GET_ITEM(kwnames, i), *value = null_if_none(values[i]);
        if (keyword == STR(name) && (value == NULL || PyUnicode_CheckExact(value))) {
            options->name = value;
        } else if (keyword == STR(context) && (value == NULL || PyContext_CheckExact(value))) {
            options->context = value;
        } else if (PYTHON_3_14 && keyword == STR(eager_start) && PyBool_Check(values[i])) {
            options->eager = value == Py_True;
        } else {
            return false;
        }
    }
    return true;
}

/* `Task(coro, loop=loop, **keywords)` */
static COLD PyObject *
construct_task(Loop *loop, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    PyObject *keywords = Py_BuildValue("{OO}", STR(loop), loop);
    for (Py_ssize_t i = 0; keywords != NULL && kwnames != NULL && i < PyTuple_GET_SIZE(kwnames);
         i++) {
        if (PyDict_SetItem(keywords, PyTuple_GET_ITEM(kwnames, i), args[nargs + i]) < 0) {
            Py_CLEAR(keywords);
        }
    }
    if (keywords == NULL) {
        return NULL;
    }
    PyObject *task = PyObject_VectorcallDict((PyObject *)state.Task, args, (size_t)nargs, keywords);
    Py_DECREF(keywords);
    if (task != NULL && layout.verified && PySet_Size(coroutine_types) < MOST_COROUTINE_TYPES &&
        PySet_Add(coroutine_types, (PyObject *)Py_TYPE(args[0])) < 0) {
        PyErr_Clear(); /* The task runs, and the next of its kind merely comes this way too. */
    }
    return task;
}

/* Whether asyncio's create_task() would only make an asyncio.Task, perhaps an eager one. */
static inline bool
makes_plain_tasks(Loop *loop, Options *options)
{
#if PYTHON_3_12
    options->eager = loop->task_factory == state.eager_task_factory;
#endif
    return (loop->task_factory == NULL || options->eager) && loop->open &&
           !patched(FAST_CREATE_TASK);
}

static PyObject *
Loop_create_task(Loop *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    Options options = {0};
    int is_known = (layout.verified && nargs == 1) ? is_accepted_coroutine(args[0]) : 0;
    if (unlikely(is_known < 0)) {
        return NULL;
    }
    if (likely(nargs == 1 && makes_plain_tasks(self, &options) &&
               read_options(args + 1, kwnames, &options))) {
        bool has_factory = self->task_factory != NULL;
        /* Before 3.14, a factory's task is named only after its first step. */
        if (likely(is_known && loop_is_plain(self)) &&
            (PYTHON_3_14 || !has_factory || options.name == NULL)) {
            return new_task(self, args[0], &options);
        }
        if (!has_factory) {
            return construct_task(self, args, nargs, kwnames);
        }
    }
    return call_inherited(state.SelectorEventLoop, STR(create_task), (PyObject *)self, args, nargs,
                          kwnames);
}

PyObject *
task_create(Loop *loop, PyObject *coroutine)
{
    if (loop_gives_way(loop, FAST_CREATE_TASK)) {
        return call_method(STR(create_task), (PyObject *)loop, coroutine);
    }
    return Loop_create_task(loop, &coroutine, 1, NULL);
}

#if PYTHON_3_14
#define CREATE_TASK_KEYWORDS "**kwargs"
#elif PY_VERSION_HEX >= 0x030D0400
#define CREATE_TASK_KEYWORDS "*, name=None, context=None, **kwargs"
#else
#define CREATE_TASK_KEYWORDS "*, name=None, context=None"
#endif

PyMethodDef task_loop_methods[] = {
    {"create_task", AS_METHOD(Loop_create_task), METH_FASTCALL | METH_KEYWORDS,
     "create_task($self, /, coro, " CREATE_TASK_KEYWORDS ")\n--\n\n"
     "Run a coroutine in a Task of its own."},
    {0},
};

/* CPython's get_coro() and get_context() do not expect the NULL that they would find in a task
 * whose __init__ never ran. */
static PyObject *
Task_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    Task *task = (Task *)PyType_GenericNew(type, args, keywords);
    if (task != NULL) {
        task->coroutine = Py_NewRef(Py_None);
        task->context = Py_NewRef(Py_None);
    }
    return (PyObject *)task;
}

int
task_init_type(void)
{
    PyType_Slot slots[] = {
        {Py_tp_doc, "Task(coro, *, loop=None, name=None, context=None"
#if PYTHON_3_12
                    ", eager_start=False"
#endif
                    ")\n--\n\nasyncio.Task, with shortcuts on aioev's loop."},
        {Py_tp_new, Task_new},
        {Py_tp_dealloc, future_dealloc},
        {Py_tp_getset, future_getsets},
        {Py_tp_iter, await_future},
        {Py_am_await, await_future},
        {0},
    };
    PyType_Spec spec = {
        .name = "aioev.Task",
        .basicsize = sizeof(Task),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_IMMUTABLETYPE,
        .slots = slots,
    };
    /* In this order, so that cancel() and set_result() are a task's. */
    coroutine_types = PySet_New(NULL);
    PyObject *bases = coroutine_types ? PyTuple_Pack(2, layout.StockTask, layout.Future) : NULL;
    if (bases == NULL) {
        return -1;
    }
    layout.Task = (PyTypeObject *)PyType_FromSpecWithBases(&spec, bases);
    Py_DECREF(bases);
    if (layout.Task == NULL) {
        return -1;
    }
    stop_counting_references(layout.Task);
    state.Task = layout.Task;
    return subclass_add_methods(layout.Task, future_shared_methods);
}
