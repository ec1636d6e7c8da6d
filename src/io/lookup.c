#include "io/lookup.h"

#include "io/address.h"
#include "io/resolver.h"
#include "support/calls.h"

#include <arpa/inet.h>

enum { HOST, PORT, FAMILY, TYPE, PROTOCOL, FLAGS, QUERY_ARGUMENTS };
enum { LONGEST_LABEL = 63 };

/* One loop's lookups. */
typedef struct {
    PyObject_HEAD
    Resolver *resolver; /* NULL until a name is looked up */
} Lookups;

PyTypeObject *LookupsType;

/* The read_ functions return false, with no exception, for what is best left to Python. */

static bool
read_text(PyObject *object, char *text, size_t room)
{
    bool is_ascii = PyUnicode_CheckExact(object) && PyUnicode_IS_ASCII(object);
    if (!is_ascii && !PyBytes_CheckExact(object)) {
        return false;
    }
    const char *data = is_ascii ? PyUnicode_DATA(object) : PyBytes_AS_STRING(object);
    size_t size = (size_t)(is_ascii ? PyUnicode_GET_LENGTH(object) : PyBytes_GET_SIZE(object));
    return size < room && strlen(data) == size && memcpy(text, data, size + 1) != NULL;
}

static bool
read_int(PyObject *object, int *value)
{
    int overflow = !PyLong_Check(object);
    long number = overflow ? 0 : PyLong_AsLongAndOverflow(object, &overflow);
    *value = (int)number;
    return !overflow && *value == number;
}

static bool
read_port(PyObject *object, Query *query)
{
    int number;
    if (PyLong_CheckExact(object) && read_int(object, &number)) {
        return snprintf(query->port, sizeof query->port, "%d", number) > 0;
    }
    return read_text(object, query->port, sizeof query->port);
}

/* Whether the IDNA codec would pass this ASCII name as it is. */
static bool
has_valid_labels(const char *name)
{
    while (*name != '\0') {
        size_t length = strcspn(name, ".");
        if (length == 0 || length > LONGEST_LABEL) {
            return false;
        }
        name += length + (name[length] == '.');
    }
    return true;
}

static bool
read_query(PyObject *const *args, Py_ssize_t nargs, Query *query)
{
    if (nargs != QUERY_ARGUMENTS) {
        return false;
    }
    struct addrinfo *hints = &query->hints;
    *hints = (struct addrinfo){0};
    query->has_host = args[HOST] != Py_None;
    query->has_port = args[PORT] != Py_None;
    return (!query->has_host || (read_text(args[HOST], query->host, sizeof query->host) &&
                                 has_valid_labels(query->host))) &&
           (!query->has_port || read_port(args[PORT], query)) &&
           read_int(args[FAMILY], &hints->ai_family) && read_int(args[TYPE], &hints->ai_socktype) &&
           read_int(args[PROTOCOL], &hints->ai_protocol) && read_int(args[FLAGS], &hints->ai_flags);
}

static bool
is_numeric(const Query *query)
{
    struct in6_addr address;
    return query->has_host &&
           (inet_pton(AF_INET, query->host, &address) == 1 ||
            inet_pton(AF_INET6, query->host, &address) == 1) &&
           (!query->has_port || query->port[strspn(query->port, "0123456789")] == '\0');
}

static int
audit(PyObject *const *args, const struct addrinfo *hints)
{
    return PySys_Audit("socket.getaddrinfo", "OOiii", args[HOST], args[PORT], hints->ai_family,
                       hints->ai_socktype, hints->ai_protocol);
}

/* The member of the socket module's enum, if it has one. */
static PyObject *
name_socket_type(int type)
{
    PyObject *const members[] = {
        [SOCK_STREAM] = state.type_stream,
        [SOCK_DGRAM] = state.type_datagram,
        [SOCK_RAW] = state.type_raw,
        [SOCK_SEQPACKET] = state.type_packets,
    };
    bool is_named = type >= 0 && type <= SOCK_SEQPACKET && members[type] != NULL;
    return is_named ? Py_NewRef(members[type]) : PyLong_FromLong(type);
}

static PyObject *
describe(const struct addrinfo *found)
{
    Address address = {.length = Py_MIN(found->ai_addrlen, sizeof address.ipv6)};
    memcpy(&address.ipv6, found->ai_addr, address.length);
    PyObject *place = address_to_object(&address);
    PyObject *type = place == NULL ? NULL : name_socket_type(found->ai_socktype);
    PyObject *family = found->ai_family == AF_INET ? state.family_ipv4 : state.family_ipv6;
    PyObject *description =
        type == NULL ? NULL
                     : Py_BuildValue("OOisO", family, type, found->ai_protocol,
                                     found->ai_canonname ? found->ai_canonname : "", place);
    Py_XDECREF(type);
    Py_XDECREF(place);
    return description;
}

static PyObject *
answer_to_list(const Answer *answer)
{
    if (answer->error == EAI_SYSTEM) {
        errno = answer->system_errno;
        return PyErr_SetFromErrno(PyExc_OSError);
    }
    if (answer->error != 0) {
        PyObject *arguments =
            Py_BuildValue("iN", answer->error,
                          PyUnicode_DecodeLocale(gai_strerror(answer->error), "surrogateescape"));
        if (arguments != NULL) {
            PyErr_SetObject(state.gaierror, arguments);
            Py_DECREF(arguments);
        }
        return NULL;
    }
    PyObject *list = PyList_New(0);
    for (struct addrinfo *each = answer->addresses; list && each; each = each->ai_next) {
        PyObject *description = describe(each);
        if (description == NULL || PyList_Append(list, description) < 0) {
            Py_CLEAR(list);
        }
        Py_XDECREF(description);
    }
    return list;
}

/* The answer for a numeric address and port, which needs no thread; otherwise None. */
static PyObject *
Lookups_parse(PyObject *unused, PyObject *const *args, Py_ssize_t nargs)
{
    Query query;
    if (!read_query(args, nargs, &query) || !is_numeric(&query)) {
        return Py_NewRef(Py_None);
    }
    if (audit(args, &query.hints) < 0) {
        return NULL;
    }
    /* To sort or filter several results, the C library reads a file and asks the kernel. */
    bool may_block = query.hints.ai_socktype == 0 || (query.hints.ai_flags & AI_ADDRCONFIG);
    PyThreadState *thread = may_block ? PyEval_SaveThread() : NULL;
    Answer answer = query_answer(&query);
    if (thread != NULL) {
        PyEval_RestoreThread(thread);
    }
    PyObject *list = answer_to_list(&answer);
    if (answer.addresses != NULL) {
        freeaddrinfo(answer.addresses);
    }
    return list;
}

/* A ticket is a capsule that owns a lookup. While it lives, its number is the lookup's address. */
static const char TICKET[] = "aioev._core.ticket";

static void
drop_ticket(PyObject *ticket)
{
    lookup_release(PyCapsule_GetPointer(ticket, TICKET));
}

/* (ticket, its number, a descriptor that is readable while any have finished), or None. */
static PyObject *
Lookups_start(Lookups *self, PyObject *const *args, Py_ssize_t nargs, PyObject *unused)
{
    Query query;
    if (!read_query(args, nargs, &query)) {
        return Py_NewRef(Py_None);
    }
    if (self->resolver == NULL) {
        self->resolver = resolver_open();
    }
    if (self->resolver != NULL && audit(args, &query.hints) < 0) {
        return NULL;
    }
    Lookup *lookup = self->resolver == NULL ? NULL : resolver_start(self->resolver, &query);
    if (lookup == NULL) {
        return Py_NewRef(Py_None);
    }
    int descriptor = resolver_descriptor(self->resolver);
    PyObject *ticket = PyCapsule_New(lookup, TICKET, drop_ticket);
    if (ticket == NULL) {
        lookup_release(lookup);
        return NULL;
    }
    PyObject *started =
        Py_BuildValue("OKi", ticket, (unsigned long long)(uintptr_t)lookup, descriptor);
    Py_DECREF(ticket);
    return started;
}
LOCKED_KEYWORD_METHOD(Lookups_start)

static PyObject *
Lookups_take_finished(Lookups *self, PyObject *unused)
{
    Lookup *lookup = self->resolver == NULL ? NULL : resolver_take_finished(self->resolver);
    if (lookup == NULL) {
        return Py_NewRef(Py_None);
    }
    PyObject *number = PyLong_FromVoidPtr(lookup);
    lookup_release(lookup);
    return number;
}
LOCKED_METHOD(Lookups_take_finished)

/* None if the lookup has not finished, as when a fork has left its thread behind. */
static PyObject *
Lookups_answer(Lookups *self, PyObject *ticket)
{
    Lookup *lookup = PyCapsule_GetPointer(ticket, TICKET);
    if (lookup == NULL) {
        return NULL;
    }
    return lookup->is_answered ? answer_to_list(&lookup->answer) : Py_NewRef(Py_None);
}
LOCKED_METHOD(Lookups_answer)

static PyObject *
Lookups_close(Lookups *self, PyObject *unused)
{
    Resolver *resolver = self->resolver;
    self->resolver = NULL;
    if (resolver != NULL) {
        PyThreadState *thread = PyEval_SaveThread();
        resolver_close(resolver);
        PyEval_RestoreThread(thread);
    }
    return Py_NewRef(Py_None);
}
LOCKED_METHOD(Lookups_close)

static void
Lookups_dealloc(Lookups *self)
{
    Py_DECREF(Lookups_close(self, NULL));
    PyObject_Free(self);
    Py_DECREF(LookupsType);
}

int
lookup_init_type(void)
{
    static PyMethodDef methods[] = {
        {"parse", AS_METHOD(Lookups_parse), METH_FASTCALL | METH_STATIC, NULL},
        {"start", AS_METHOD(Lookups_start_locked), METH_FASTCALL | METH_KEYWORDS, NULL},
        {"take_finished", Lookups_take_finished_locked, METH_NOARGS, NULL},
        {"answer", Lookups_answer_locked, METH_O, NULL},
        {"close", Lookups_close_locked, METH_NOARGS, NULL},
        {0},
    };
    PyType_Slot slots[] = {{Py_tp_dealloc, Lookups_dealloc}, {Py_tp_methods, methods}, {0}};
    PyType_Spec spec = {
        .name = "aioev._core.Lookups",
        .basicsize = sizeof(Lookups),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
        .slots = slots,
    };
    LookupsType = (PyTypeObject *)PyType_FromSpec(&spec);
    return LookupsType == NULL ? -1 : 0;
}
