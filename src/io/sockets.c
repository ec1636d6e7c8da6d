#include "io/sockets.h"

#include "io/address.h"
#include "io/transport.h"
#include "io/write_methods.h"
#include "loop/scratch.h"
#include "support/calls.h"

static inline bool
is_plain_socket(Loop *loop, PyObject *socket)
{
    return likely(Py_IS_TYPE(socket, (PyTypeObject *)state.socket) && !loop->debug);
}

static inline int
check_count(Py_ssize_t nargs, Py_ssize_t least)
{
    if (unlikely(nargs < least)) {
        PyErr_SetString(PyExc_TypeError, "too few arguments");
        return -1;
    }
    return 0;
}

static PyObject *
none_if_waiting(void)
{
    return errno_means_wait() ? Py_NewRef(Py_None) : PyErr_SetFromErrno(PyExc_OSError);
}

/* `args[0].method(*args[1:])`, or None if that would block. */
static PyObject *
attempt_method(Loop *loop, PyObject *method, PyObject *const *args, Py_ssize_t nargs)
{
    if (!is_plain_socket(loop, args[0]) &&
        discard_result(call_method(STR(_check_socket), (PyObject *)loop, args[0])) < 0) {
        return NULL;
    }
    PyObject *result = PyObject_VectorcallMethod(method, args, (size_t)nargs, NULL);
    if (result == NULL && forgive_would_block()) {
        return Py_NewRef(Py_None);
    }
    return result;
}

static PyObject *
Loop_attempt(Loop *self, PyObject *const *args, Py_ssize_t nargs)
{
    return check_count(nargs, 2) < 0 ? NULL : attempt_method(self, args[0], args + 1, nargs - 1);
}

static PyObject *
Loop_attempt_recv(Loop *self, PyObject *const *args, Py_ssize_t nargs)
{
    if (check_count(nargs, 2) < 0) {
        return NULL;
    }
    int overflow;
    long size = PyLong_CheckExact(args[1]) ? PyLong_AsLongAndOverflow(args[1], &overflow) : 0;
    if (!is_plain_socket(self, args[0]) || patched(FAST_RECEIVE) || size <= 0 ||
        size > SCRATCH_SIZE) {
        return attempt_method(self, STR(recv), args, nargs);
    }
    char *buffer = scratch_take(self);
    if (buffer == NULL) {
        return NULL;
    }
    ssize_t received = recv(socket_descriptor(args[0]), buffer, (size_t)size, MSG_DONTWAIT);
    PyObject *data = received < 0 ? none_if_waiting() : PyBytes_FromStringAndSize(buffer, received);
    shared_add(self->stats.bytes_read, (uint64_t)Py_MAX(received, 0));
    scratch_give_back(self, buffer);
    return data;
}

static PyObject *
Loop_attempt_recv_into(Loop *self, PyObject *const *args, Py_ssize_t nargs)
{
    if (check_count(nargs, 2) < 0) {
        return NULL;
    }
    if (!is_plain_socket(self, args[0]) || patched(FAST_RECEIVE)) {
        return attempt_method(self, STR(recv_into), args, nargs);
    }
    Py_buffer view;
    if (!PyArg_Parse(args[1], "w*:recv_into", &view)) {
        return NULL;
    }
    ssize_t received =
        view.len == 0 ? 0
                      : recv(socket_descriptor(args[0]), view.buf, (size_t)view.len, MSG_DONTWAIT);
    PyObject *result = received < 0 ? none_if_waiting() : PyLong_FromSsize_t(received);
    shared_add(self->stats.bytes_read, (uint64_t)Py_MAX(received, 0));
    PyBuffer_Release(&view);
    return result;
}

static Py_ssize_t
send_some(Loop *loop, PyObject *const *args, const Part *part)
{
    if (is_plain_socket(loop, args[0]) && !patched(FAST_SEND)) {
        ssize_t sent =
            send(socket_descriptor(args[0]), part->data, part->size, PLATFORM_SEND_FLAGS);
        return sent >= 0 ? sent : discard_result(none_if_waiting());
    }
    PyObject *result = attempt_method(loop, STR(send), args, 2);
    if (result == NULL) {
        return -1;
    }
    Py_ssize_t sent = result == Py_None ? 0 : PyLong_AsSsize_t(result);
    Py_DECREF(result);
    return PyErr_Occurred() ? -1 : Py_MAX(sent, 0);
}

/* Send what fits, and return a view of the rest; or None if all was sent. */
static PyObject *
Loop_attempt_send(Loop *self, PyObject *const *args, Py_ssize_t nargs)
{
    Py_buffer view;
    Part part;
    if (check_count(nargs, 2) < 0 || part_from_object(args[1], &view, &part) < 0) {
        return NULL;
    }
    Py_ssize_t sent = send_some(self, args, &part);
    PyBuffer_Release(&view);
    shared_add(self->stats.bytes_written, (uint64_t)Py_MAX(sent, 0));
    if (sent < 0 || (size_t)sent >= part.size) {
        return none_or_error((int)Py_MIN(sent, 0));
    }
    PyObject *rest = PyMemoryView_FromObject(args[1]);
    if (rest != NULL) {
        Py_SETREF(rest, PyObject_CallMethod(rest, "cast", "s", "B"));
    }
    if (rest != NULL) {
        Py_SETREF(rest, PySequence_GetSlice(rest, sent, PY_SSIZE_T_MAX));
    }
    return rest;
}

/* Whether asyncio would only pass `place` to the real connect(), which would not block; or -1. */
static int
can_connect_directly(Loop *loop, PyObject *socket, PyObject *place, Address *address)
{
    if (!is_plain_socket(loop, socket) || loop_gives_way(loop, FAST_CONNECT)) {
        return 0;
    }
    int blocks = result_is_true(call_method(STR(getblocking), socket));
    if (blocks != 0) {
        return blocks < 0 ? -1 : 0;
    }
    /* The kernel's flag can differ from the object's: all duplicates of a descriptor share it. */
    int fd = socket_descriptor(socket), family = platform_socket_family(fd);
    if (!address_family_is_known(family) || descriptor_blocks(fd) ||
        !address_parse(family, place, address)) {
        return 0;
    }
    /* asyncio fills an IPv6 address up to four items, which audit hooks and errors then show. */
    return family != AF_INET6 || PyTuple_GET_SIZE(place) == 4;
}

/* Whether the socket has connected at once, or None to leave it to asyncio. */
static PyObject *
Loop_attempt_connect(Loop *self, PyObject *const *args, Py_ssize_t nargs)
{
    Address address;
    int can =
        check_count(nargs, 2) < 0 ? -1 : can_connect_directly(self, args[0], args[1], &address);
    if (can <= 0) {
        return none_or_error(can);
    }
    PyObject *socket = args[0], *place = args[1];
    if (PySys_Audit("socket.connect", "OO", socket, place) < 0) {
        return NULL;
    }
    if (connect(socket_descriptor(socket), &address.any, address.length) == 0) {
        return Py_NewRef(Py_True);
    }
    return (errno == EINPROGRESS || errno == EALREADY || errno_means_wait())
               ? Py_NewRef(Py_False)
               : PyErr_SetFromErrno(PyExc_OSError);
}

/* (family, type, protocol) -> a non-blocking socket, or None to leave it to asyncio. Python's way
 * releases the GIL twice, which beside a busy thread costs a switch interval each time. */
static PyObject *
Loop_open_socket(Loop *self, PyObject *args)
{
    int family, type, protocol;
    if (loop_gives_way(self, FAST_NEW_SOCKET) || audit_hooks_exist() ||
        !PyArg_ParseTuple(args, "iii", &family, &type, &protocol) || type != SOCK_STREAM) {
        PyErr_Clear();
        return Py_NewRef(Py_None);
    }
    int fd = platform_open_stream(family, protocol);
    return fd < 0 ? Py_NewRef(Py_None)
                  : PyObject_CallFunction(state.socket, "iiii", family, PLATFORM_NONBLOCKING_STREAM,
                                          protocol, fd);
}

PyMethodDef sockets_loop_methods[] = {
    {"_open_socket", AS_METHOD(Loop_open_socket), METH_VARARGS, NULL},
    {"_attempt", AS_METHOD(Loop_attempt), METH_FASTCALL, NULL},
    {"_attempt_recv", AS_METHOD(Loop_attempt_recv), METH_FASTCALL, NULL},
    {"_attempt_recv_into", AS_METHOD(Loop_attempt_recv_into), METH_FASTCALL, NULL},
    {"_attempt_send", AS_METHOD(Loop_attempt_send), METH_FASTCALL, NULL},
    {"_attempt_connect", AS_METHOD(Loop_attempt_connect), METH_FASTCALL, NULL},
    {0},
};
