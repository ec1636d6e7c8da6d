#include "profiler/sites.h"

#include "cpython/layout.h"
#include "cpython/threads.h"
#include "io/transport.h"
#include "loop/handle.h"
#include "profiler/platform.h"
#include "support/calls.h"

/* Limits for wrappers of wrappers, which may form a cycle, and for a chain of awaits. */
enum { MAX_WRAPPERS = 8, MAX_AWAITS = 64 };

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
    if (*slot == 0 && sites->count < MAX_SITES) {
        Py_XINCREF(site.owner);
        Py_XINCREF(site.name);
        sites->all[sites->count] = site;
        *slot = (uint16_t)sites->count++;
    }
    return *slot;
}

Sites *
sites_new(PyObject *asyncio_folders, PyObject *library_folders)
{
    static const char *const fixed_names[] = {
        [SITE_UNKNOWN] = "(other work)",
        [SITE_LOOP] = "(asyncio itself)",
        [SITE_COLLECTOR] = "(garbage collector)",
        [SITE_GIL] = "(waiting for the GIL)",
    };
    Sites *sites = PyMem_Calloc(1, sizeof(Sites));
    if (sites == NULL) {
        return NULL;
    }
    sites->asyncio_folders = Py_NewRef(asyncio_folders);
    sites->library_folders = Py_NewRef(library_folders);
    for (; sites->count <= SITE_GIL; sites->count++) {
        sites->all[sites->count].name = PyUnicode_FromString(fixed_names[sites->count]);
        if (sites->all[sites->count].name == NULL) {
            sites_free(sites);
            return NULL;
        }
    }
    return sites;
}

int
sites_traverse(Sites *sites, visitproc visit, void *arg)
{
    for (uint32_t i = 0; i < sites->count; i++) {
        Py_VISIT(sites->all[i].owner);
    }
    return 0;
}

void
sites_free(Sites *sites)
{
    if (sites == NULL) {
        return;
    }
    for (uint32_t i = 0; i < sites->count; i++) {
        Py_XDECREF(sites->all[i].owner);
        Py_XDECREF(sites->all[i].name);
    }
    for (size_t i = 0; i < MAX_PROTOCOL_METHODS; i++) {
        Py_XDECREF(sites->protocol_methods[i].name);
    }
    Py_DECREF(sites->asyncio_folders);
    Py_DECREF(sites->library_folders);
    PyMem_Free(sites);
}

PyObject *
sites_describe(const Sites *sites, uint32_t index)
{
    const Site *site = &sites->all[index];
    const PyCodeObject *code = site->name == NULL ? (PyCodeObject *)site->owner : NULL;
    bool is_asyncio = site->origin == ORIGIN_ASYNCIO && index > SITE_GIL;
    return Py_BuildValue("OOiO", code == NULL ? site->name : code->co_qualname,
                         code == NULL ? Py_None : code->co_filename, site->line,
                         is_asyncio ? Py_True : Py_False);
}

void
sites_end_startup(Sites *sites)
{
    for (Site *site = sites->all; site < sites->all + sites->count; site++) {
        site->startup.steps += site->steady.steps;
        site->startup.held += site->steady.held;
        site->startup.waited += site->steady.waited;
        site->startup.longest = Py_MAX(site->startup.longest, site->steady.longest);
        site->steady = (Totals){0};
    }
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

Origin
sites_origin(const Sites *sites, PyCodeObject *code)
{
    return is_under(code->co_filename, sites->asyncio_folders)   ? ORIGIN_ASYNCIO
           : is_under(code->co_filename, sites->library_folders) ? ORIGIN_LIBRARY
                                                                 : ORIGIN_USER;
}

uint32_t
sites_name_code(Sites *sites, PyCodeObject *code)
{
    uint32_t site = *find_slot(sites, code);
    if (likely(site != SITE_UNKNOWN)) {
        return site;
    }
    return add_site(sites, (Site){.key = code,
                                  .owner = (PyObject *)code,
                                  .line = code->co_firstlineno,
                                  .origin = sites_origin(sites, code)});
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
                platform_is_ours(method) ||
                (PyType_Check(scope) && PyType_IsSubtype((PyTypeObject *)scope, state.LoopCore));
    site = add_site(sites, (Site){.key = key,
                                  .owner = method != NULL ? NULL : scope,
                                  .name = name,
                                  .origin = ours ? ORIGIN_ASYNCIO : ORIGIN_LIBRARY});
    Py_DECREF(name);
    return site;
}

/* Any object but a Python function or coroutine. Cython's are all of a few classes, but have names.
 */
static uint32_t
name_object(Sites *sites, PyObject *object)
{
    bool is_cythons = strstr(Py_TYPE(object)->tp_name, "cython") != NULL;
    PyObject *name = is_cythons ? look_up(object, STR(__qualname__)) : NULL;
    uint32_t site;
    if (name != NULL && PyUnicode_CheckExact(name)) {
        PyUnicode_InternInPlace(&name);
        site = add_site(sites, (Site){.key = name, .name = name, .origin = ORIGIN_LIBRARY});
    } else {
        site = name_native(sites, (PyObject *)Py_TYPE(object), NULL);
    }
    Py_XDECREF(name);
    return site;
}

/* Coroutines */

/* An attribute of a link in a chain of awaits, by the link's kind. */
#define OF_LINK(link, of_coroutine, of_generator, of_async_generator)                              \
    look_up(link, PyCoro_CheckExact(link)  ? STR(of_coroutine)                                     \
                  : PyGen_CheckExact(link) ? STR(of_generator)                                     \
                                           : STR(of_async_generator))

static bool
has_frame(PyObject *object)
{
    return object != NULL &&
           (PyCoro_CheckExact(object) || PyGen_CheckExact(object) || PyAsyncGen_CheckExact(object));
}

static int
take_if_has_frame(PyObject *object, void *found)
{
    *(PyObject **)found = has_frame(object) ? Py_NewRef(object) : NULL;
    return has_frame(object);
}

/* `async for`, `async with` on a generator, and __await__() put a wrapper in the chain, which
 * shows what it wraps only to the collector. Steals the link. */
static PyObject *
see_through(PyObject *link)
{
    if (link == NULL || has_frame(link)) {
        return link;
    }
    const char *kind = Py_TYPE(link)->tp_name;
    PyObject *inner = NULL;
    if (!PyType_HasFeature(Py_TYPE(link), Py_TPFLAGS_HEAPTYPE) &&
        (strstr(kind, "async_generator_a") == kind || strcmp(kind, "coroutine_wrapper") == 0)) {
        Py_TYPE(link)->tp_traverse(link, take_if_has_frame, (void *)&inner);
    }
    Py_DECREF(link);
    return inner;
}

static uint32_t
name_link(Sites *sites, PyObject *link)
{
    PyObject *code = OF_LINK(link, cr_code, gi_code, ag_code);
    if (code == NULL) {
        return SITE_UNKNOWN;
    }
    uint32_t site = sites_name_code(sites, (PyCodeObject *)code);
    if (sites->all[site].origin == ORIGIN_USER) {
        /* functools.wraps() gives a decorator's coroutine the name of another function. */
        PyObject *name = look_up(link, STR(__qualname__));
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
    int offset = generator_offset(link);
    PyObject *frame = offset < 0 ? OF_LINK(link, cr_frame, gi_frame, ag_frame) : NULL;
    if (frame != NULL) {
        offset = PyFrame_GetLasti((PyFrameObject *)frame);
        generator_learn(link, (PyFrameObject *)frame);
        Py_DECREF(frame);
    }
    return offset;
}

/* The await at which `link`, whose site is `function`, is suspended. */
static uint32_t
name_await(Sites *sites, uint32_t function, PyObject *link)
{
    int offset = function == SITE_UNKNOWN ? -1 : bytecode_offset(link);
    if (offset < 0) {
        return SITE_UNKNOWN;
    }
    /* A code object ends with its bytecode, so this address is inside it and no other's. */
    PyObject *code = sites->all[function].owner;
    const char *key = (const char *)code + 1 + offset;
    uint32_t site = *find_slot(sites, key);
    if (likely(site != SITE_UNKNOWN)) {
        return site;
    }
    return add_site(sites, (Site){.key = key,
                                  .owner = code,
                                  .line = PyCode_Addr2Line((PyCodeObject *)code, offset),
                                  .origin = sites->all[function].origin,
                                  .is_await = true});
}

/* Of the best candidates, the outermost names the work and the innermost has the await. Steals the
 * first link. */
static Work
name_chain(Sites *sites, PyObject *link)
{
    uint32_t named = SITE_UNKNOWN, waiting = SITE_UNKNOWN;
    PyObject *waiter = NULL;
    for (int depth = 0; depth < MAX_AWAITS && link != NULL; depth++) {
        uint32_t site = name_link(sites, link);
        named = sites_better(sites, named, site);
        PyObject *awaited = OF_LINK(link, cr_await, gi_yieldfrom, ag_await);
        if (awaited != NULL && sites_better(sites, site, waiting) == site) {
            waiting = site;
            Py_XSETREF(waiter, Py_NewRef(link));
        }
        Py_SETREF(link, see_through(awaited));
    }
    Work work = {named, waiter == NULL ? SITE_UNKNOWN : name_await(sites, waiting, waiter)};
    Py_XDECREF(waiter);
    Py_XDECREF(link);
    return work;
}

Work
sites_name_task(Sites *sites, PyObject *task)
{
    PyObject *coroutine = look_up(task, STR(_coro));
    if (has_frame(coroutine)) {
        return name_chain(sites, coroutine);
    }
    Work work = {.site = coroutine == NULL ? SITE_UNKNOWN : name_object(sites, coroutine)};
    Py_XDECREF(coroutine);
    return work;
}

/* Callbacks */

/* The task, if this is the step or the wake-up of one that goes through call_soon(). */
static PyObject *
task_of_callback(PyObject *callback)
{
    if (PyCFunction_CheckExact(callback)) {
        const char *name = ((PyCFunctionObject *)callback)->m_ml->ml_name;
        PyObject *self = PyCFunction_GET_SELF(callback);
        bool wakes = name[0] == 't' && strcmp(name, "task_wakeup") == 0 && self != NULL &&
                     PyObject_TypeCheck(self, (PyTypeObject *)state.StockTask);
        return wakes ? Py_NewRef(self) : NULL;
    }
    bool steps = layout.verified
                     ? Py_IS_TYPE(callback, layout.StockStep)
                     : strcmp(class_name(Py_TYPE(callback)), "TaskStepMethWrapper") == 0;
    return steps ? look_up(callback, STR(__self__)) : NULL;
}

PyObject *
sites_find_task(const Entry *entry)
{
    PyObject *target = entry->target, *task = NULL;
    if (entry->job->kind == JOB_TASK) {
        task = Py_NewRef(target);
    } else if (entry->job->kind == JOB_CALLBACK) {
        task = task_of_callback(target);
    } else if (entry->job->kind == JOB_HANDLE) {
        Handle *handle = (Handle *)target;
        WITH_OBJECT_LOCKED(target,
                           task = handle->callback ? task_of_callback(handle->callback) : NULL);
    }
    return task;
}

/* What a wrapper calls, or NULL. For a task's step or wake-up, that is the task. */
static PyObject *
unwrap(PyObject *callback)
{
    if (PyMethod_Check(callback)) {
        return Py_NewRef(PyMethod_GET_FUNCTION(callback));
    }
    if (PyFunction_Check(callback)) {
        bool has_attributes = ((PyFunctionObject *)callback)->func_dict != NULL;
        return has_attributes ? look_up(callback, STR(__wrapped__)) : NULL;
    }
    if (PyObject_TypeCheck(callback, (PyTypeObject *)state.partial)) {
        return look_up(callback, STR(func));
    }
    PyObject *task = task_of_callback(callback);
    if (task != NULL) {
        return task;
    }
    PyObject *call =
        Py_TYPE(callback)->tp_call == NULL ? NULL : look_up(Py_TYPE(callback), STR(__call__));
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
        return name_object(sites, function);
    }
    PyObject *self = PyCFunction_GET_SELF(function);
    PyObject *scope = self == NULL           ? (PyObject *)Py_TYPE(function)
                      : PyModule_Check(self) ? self
                                             : (PyObject *)Py_TYPE(self);
    return name_native(sites, scope, ((PyCFunctionObject *)function)->m_ml);
}

/* Steals the callback. */
static Work
name_callback(Sites *sites, PyObject *callback)
{
    PyObject *inner;
    for (int i = 0; i < MAX_WRAPPERS && (inner = unwrap(callback)) != NULL; i++) {
        Py_SETREF(callback, inner);
    }
    Work work = PyObject_TypeCheck(callback, (PyTypeObject *)state.StockTask)
                    ? sites_name_task(sites, callback)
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
sites_name_entry(Sites *sites, const Entry *entry)
{
    PyObject *target = entry->target, *callback = NULL;
    switch (entry->job->kind) {
    case JOB_TASK:
        return sites_name_task(sites, target);
    case JOB_HANDLE:
        WITH_OBJECT_LOCKED(target, callback = Py_XNewRef(((Handle *)target)->callback));
        break;
    case JOB_STOCK_HANDLE:
        callback = look_up(target, STR(_callback));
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
        return (Work){.site = SITE_LOOP};
    }
    return name_callback(sites, callback);
}
