#include "profiler/sites.h"

#include "io/transport.h"
#include "loop/handle.h"
#include "support/calls.h"

/* Limits for wrappers of wrappers, which may form a cycle, and for a chain of awaits. */
enum { MAX_WRAPPERS = 8, MAX_AWAITS = 64 };

#define ATTRIBUTES(X)                                                                              \
    X(call, "__call__")                                                                            \
    X(qualname, "__qualname__")                                                                    \
    X(self, "__self__")                                                                            \
    X(wrapped, "__wrapped__")                                                                      \
    X(callback, "_callback")                                                                       \
    X(coro, "_coro")                                                                               \
    X(cr_await, "cr_await")                                                                        \
    X(cr_code, "cr_code")                                                                          \
    X(cr_frame, "cr_frame")                                                                        \
    X(func, "func")                                                                                \
    X(gi_code, "gi_code")                                                                          \
    X(gi_frame, "gi_frame")                                                                        \
    X(gi_yieldfrom, "gi_yieldfrom")

static struct {
#define X(field, text) PyObject *field;
    ATTRIBUTES(X)
#undef X
} attribute;

static PyObject *partial_class;

int
sites_init(void)
{
#define X(field, text)                                                                             \
    Py_XSETREF(attribute.field, PyUnicode_InternFromString(text));                                 \
    if (attribute.field == NULL) {                                                                 \
        return -1;                                                                                 \
    }
    ATTRIBUTES(X)
#undef X
    Py_XSETREF(partial_class, import_name("functools", "partial"));
    return partial_class == NULL ? -1 : 0;
}

int
sites_traverse(Sites *sites, visitproc visit, void *arg)
{
    for (uint32_t i = 1; i <= sites->count; i++) {
        Py_VISIT(sites->all[i].owner);
    }
    return 0;
}

void
sites_clear(Sites *sites)
{
    for (uint32_t i = 1; i <= sites->count; i++) {
        Py_CLEAR(sites->all[i].owner);
        Py_CLEAR(sites->all[i].name);
    }
    for (size_t i = 0; i < MAX_PROTOCOL_METHODS; i++) {
        Py_CLEAR(sites->protocol_methods[i].name);
    }
    Py_CLEAR(sites->asyncio_folders);
    Py_CLEAR(sites->library_folders);
}

/* Pass on a call's result, with NULL for both None and an exception. */
static PyObject *
if_any(PyObject *result)
{
    if (result == NULL) {
        PyErr_Clear();
    } else if (result == Py_None) {
        Py_CLEAR(result);
    }
    return result;
}

static PyObject *
look_up(void *object, PyObject *name)
{
    return if_any(PyObject_GetAttr(object, name));
}

/* The table */

static uint16_t *
find_slot(Sites *sites, const void *key)
{
    const size_t size = sizeof sites->hash_table / sizeof *sites->hash_table;
    size_t index = (size_t)(((uintptr_t)key * UINT64_C(0x9E3779B97F4A7C15)) >> 32) % size;
    while (sites->hash_table[index] != 0 && sites->all[sites->hash_table[index]].key != key) {
        index = (index + 1) % size;
    }
    return &sites->hash_table[index];
}

static uint32_t
add_site(Sites *sites, Site site)
{
    uint16_t *slot = find_slot(sites, site.key);
    if (*slot == 0 && sites->count + 1 < MAX_SITES) {
        Py_XINCREF(site.owner);
        Py_XINCREF(site.name);
        sites->all[sites->count + 1] = site;
        *slot = (uint16_t)++sites->count;
    }
    return *slot;
}

static bool
is_under(PyObject *filename, PyObject *folders)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(folders); i++) {
        if (PyUnicode_Tailmatch(filename, PyTuple_GET_ITEM(folders, i), 0, PY_SSIZE_T_MAX, -1) >
            0) {
            return true;
        }
    }
    return false;
}

uint32_t
sites_name_code(Sites *sites, PyCodeObject *code)
{
    uint32_t site = *find_slot(sites, code);
    if (likely(site != SITE_UNKNOWN)) {
        return site;
    }
    Origin origin = is_under(code->co_filename, sites->asyncio_folders)   ? ORIGIN_ASYNCIO
                    : is_under(code->co_filename, sites->library_folders) ? ORIGIN_LIBRARY
                                                                          : ORIGIN_USER;
    return add_site(sites, (Site){.key = code, .owner = (PyObject *)code, .origin = origin});
}

/* Work with no Python code: `method` of `scope`, which is a class or a module, or just a class. */
static uint32_t
name_native(Sites *sites, PyObject *scope, const PyMethodDef *method)
{
    const void *key = method != NULL ? (const void *)method : scope;
    uint32_t site = *find_slot(sites, key);
    if (likely(site != SITE_UNKNOWN)) {
        return site;
    }
    const char *prefix =
        PyType_Check(scope) ? ((PyTypeObject *)scope)->tp_name : PyModule_GetName(scope);
    PyObject *name =
        if_any(prefix == NULL   ? NULL
               : method == NULL ? PyUnicode_FromString(prefix)
                                : PyUnicode_FromFormat("%s.%s", prefix, method->ml_name));
    if (name == NULL) {
        return SITE_UNKNOWN;
    }
    bool ours = strstr(prefix, "_asyncio") == prefix || strstr(prefix, "aioev") == prefix ||
                (PyType_Check(scope) && PyType_IsSubtype((PyTypeObject *)scope, state.LoopCore));
    site = add_site(sites, (Site){.key = key,
                                  .owner = method != NULL ? NULL : scope,
                                  .name = name,
                                  .origin = ours ? ORIGIN_ASYNCIO : ORIGIN_LIBRARY});
    Py_DECREF(name);
    return site;
}

/* Coroutines */

static bool
has_frame(PyObject *object)
{
    return object != NULL && (PyCoro_CheckExact(object) || PyGen_CheckExact(object));
}

static uint32_t
name_link(Sites *sites, PyObject *link)
{
    PyObject *code = look_up(link, PyCoro_CheckExact(link) ? attribute.cr_code : attribute.gi_code);
    if (code == NULL) {
        return SITE_UNKNOWN;
    }
    uint32_t site = sites_name_code(sites, (PyCodeObject *)code);
    if (sites->all[site].origin == ORIGIN_USER) {
        /* functools.wraps() gives a decorator's coroutine the name of another function. */
        PyObject *name = look_up(link, attribute.qualname);
        if (name != NULL && PyUnicode_Compare(name, ((PyCodeObject *)code)->co_qualname) != 0) {
            sites->all[site].origin = ORIGIN_DECORATOR;
        }
        Py_XDECREF(name);
    }
    Py_DECREF(code);
    return site;
}

static int
bytecode_offset(PyObject *link)
{
    PyObject *frame =
        look_up(link, PyCoro_CheckExact(link) ? attribute.cr_frame : attribute.gi_frame);
    int offset = frame == NULL ? -1 : PyFrame_GetLasti((PyFrameObject *)frame);
    Py_XDECREF(frame);
    return offset;
}

/* Of the best candidates, the outermost names the work and the innermost has the await. */
Work
sites_name_coroutine(Sites *sites, PyObject *coroutine)
{
    if (!has_frame(coroutine)) {
        return (Work){.site = name_native(sites, (PyObject *)Py_TYPE(coroutine), NULL)};
    }
    Work work = {0};
    PyObject *link = Py_NewRef(coroutine), *waiter = NULL;
    for (int depth = 0; depth < MAX_AWAITS && has_frame(link); depth++) {
        uint32_t site = name_link(sites, link);
        work.site = sites_better(sites, work.site, site);
        PyObject *awaited =
            look_up(link, PyCoro_CheckExact(link) ? attribute.cr_await : attribute.gi_yieldfrom);
        if (awaited != NULL && sites_better(sites, site, work.await_site) == site) {
            work.await_site = site;
            Py_XSETREF(waiter, Py_NewRef(link));
        }
        Py_SETREF(link, awaited);
    }
    work.await_offset = waiter == NULL ? -1 : bytecode_offset(waiter);
    Py_XDECREF(waiter);
    Py_XDECREF(link);
    return work;
}

Work
sites_name_task(Sites *sites, PyObject *task, PyObject **coroutine)
{
    *coroutine = look_up(task, attribute.coro);
    return *coroutine == NULL ? (Work){0} : sites_name_coroutine(sites, *coroutine);
}

/* Callbacks */

/* What a wrapper calls, or NULL. For a task's step or wake-up, that is the task. */
static PyObject *
unwrap(PyObject *callback)
{
    if (PyMethod_Check(callback)) {
        return Py_NewRef(PyMethod_GET_FUNCTION(callback));
    }
    if (PyFunction_Check(callback)) {
        bool has_attributes = ((PyFunctionObject *)callback)->func_dict != NULL;
        return has_attributes ? look_up(callback, attribute.wrapped) : NULL;
    }
    if (PyCFunction_Check(callback)) {
        bool wakes = strcmp(((PyCFunctionObject *)callback)->m_ml->ml_name, "task_wakeup") == 0;
        return wakes ? Py_XNewRef(PyCFunction_GET_SELF(callback)) : NULL;
    }
    if (PyObject_TypeCheck(callback, (PyTypeObject *)partial_class)) {
        return look_up(callback, attribute.func);
    }
    if (strstr(Py_TYPE(callback)->tp_name, "TaskStepMethWrapper") != NULL) {
        return look_up(callback, attribute.self);
    }
    PyObject *call =
        Py_TYPE(callback)->tp_call == NULL ? NULL : look_up(Py_TYPE(callback), attribute.call);
    if (call != NULL && !PyFunction_Check(call)) {
        Py_CLEAR(call);
    }
    return call;
}

static uint32_t
name_function(Sites *sites, PyObject *function)
{
    if (PyFunction_Check(function)) {
        return sites_name_code(sites, (PyCodeObject *)PyFunction_GET_CODE(function));
    }
    if (!PyCFunction_Check(function)) {
        return name_native(sites, (PyObject *)Py_TYPE(function), NULL);
    }
    PyObject *self = PyCFunction_GET_SELF(function);
    PyObject *scope = self == NULL           ? (PyObject *)Py_TYPE(function)
                      : PyModule_Check(self) ? self
                                             : (PyObject *)Py_TYPE(self);
    return name_native(sites, scope, ((PyCFunctionObject *)function)->m_ml);
}

/* Steals the callback. */
static Work
name_callback(Sites *sites, PyObject *callback, PyObject **coroutine)
{
    PyObject *inner;
    for (int i = 0; i < MAX_WRAPPERS && (inner = unwrap(callback)) != NULL; i++) {
        Py_SETREF(callback, inner);
    }
    Work work = PyObject_TypeCheck(callback, (PyTypeObject *)state.StockTask)
                    ? sites_name_task(sites, callback, coroutine)
                    : (Work){.site = name_function(sites, callback)};
    Py_DECREF(callback);
    return work;
}

/* Transports */

/* A job's name as a string object, borrowed, or NULL. */
static PyObject *
protocol_method_name(Sites *sites, const char *text)
{
    for (size_t i = 0; text != NULL && i < MAX_PROTOCOL_METHODS; i++) {
        if (sites->protocol_methods[i].text == NULL) {
            sites->protocol_methods[i].text = text;
            sites->protocol_methods[i].name = if_any(PyUnicode_InternFromString(text));
        }
        if (sites->protocol_methods[i].text == text) {
            return sites->protocol_methods[i].name;
        }
    }
    return NULL;
}

/* The user's protocol, which is above any layers of TLS. */
static PyObject *
top_protocol(Transport *transport, Delivery *delivery)
{
    PyObject *layer = Py_NewRef(transport);
    do {
        Transport *below = (Transport *)layer;
        Py_BEGIN_CRITICAL_SECTION(below);
        layer = Py_NewRef(below->protocol);
        *delivery = below->delivery;
        Py_END_CRITICAL_SECTION();
        Py_DECREF(below);
    } while (*delivery == DELIVER_TO_TLS && layer != Py_None);
    return layer;
}

static PyObject *
protocol_method(Transport *transport, PyObject *name)
{
    if (name == NULL || (name == STR(resume_writing) && !transport->writing_paused)) {
        return NULL;
    }
    Delivery delivery;
    PyObject *protocol = top_protocol(transport, &delivery);
    bool into_buffer = name == STR(data_received) && delivery == DELIVER_INTO_BUFFER;
    PyObject *method = look_up(protocol, into_buffer ? STR(buffer_updated) : name);
    Py_DECREF(protocol);
    return method;
}

Work
sites_name_entry(Sites *sites, const Entry *entry, PyObject **coroutine)
{
    PyObject *target = entry->target, *callback = NULL;
    *coroutine = NULL;
    switch (entry->job->kind) {
    case JOB_TASK:
        return sites_name_task(sites, target, coroutine);
    case JOB_HANDLE:
        WITH_OBJECT_LOCKED(target, callback = Py_XNewRef(((Handle *)target)->callback));
        break;
    case JOB_STOCK_HANDLE:
        callback = look_up(target, attribute.callback);
        break;
    case JOB_CALLBACK:
        callback = Py_NewRef(target);
        break;
    case JOB_TRANSPORT:
        callback =
            protocol_method((Transport *)target, protocol_method_name(sites, entry->job->name));
        break;
    case JOB_INTERNAL:
        break;
    }
    if (callback == NULL) {
        return (Work){.site = name_native(sites, (PyObject *)state.LoopCore, NULL)};
    }
    return name_callback(sites, callback, coroutine);
}
