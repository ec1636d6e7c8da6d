#include "io/sockets.h"

#include "io/address.h"
#include "io/transport.h"
#include "io/write_methods.h"
#include "loop/scratch.h"
#include "loop/watch.h"
#include "support/calls.h"
#include "task/future.h"

static inline bool
is_plain_socket(Loop *loop, PyObject *socket)
{
    return likely(Py_IS_TYPE(socket, (PyTypeObject *)state.socket) && !loop->debug);
}

/* Whether a system call can stand in for the socket's method, which may block or time out. */
static bool
can_bypass(Loop *loop, PyObject *socket, FastPaths path)
{
    if (!is_plain_socket(loop, socket) || patched(path)) {
        return false;
    }
    int blocks = result_is_true(call_method(STR(getblocking), socket));
    if (unlikely(blocks < 0)) {
        PyErr_Clear(); /* A patch has raised it, and asyncio would not have asked. */
    }
    return blocks == 0;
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
    if (size <= 0 || size > SCRATCH_SIZE || !can_bypass(self, args[0], FAST_RECEIVE)) {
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
    if (!can_bypass(self, args[0], FAST_RECEIVE)) {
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
    if (can_bypass(loop, args[0], FAST_SEND)) {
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

/* Send what fits, and return how much that was; or None if it was all. */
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
    return PyLong_FromSsize_t(sent);
}

/* Whether asyncio would only pass `place` to the real connect(), which would not block. */
static bool
can_connect_directly(Loop *loop, PyObject *socket, PyObject *place, Address *address)
{
    if (loop_gives_way(loop, FAST_CONNECT) || !can_bypass(loop, socket, FAST_CONNECT)) {
        return false;
    }
    /* The kernel's flag can differ from the object's: all duplicates of a descriptor share it. */
    int fd = socket_descriptor(socket), family = platform_socket_family(fd);
    if (!address_family_is_known(family) || descriptor_blocks(fd) ||
        !address_parse(family, place, address)) {
        return false;
    }
    /* asyncio fills an IPv6 address up to four items, which audit hooks and errors then show. */
    return family != AF_INET6 || PyTuple_GET_SIZE(place) == 4;
}

/* Whether the socket has connected at once, or None to leave it to asyncio. */
static PyObject *
Loop_attempt_connect(Loop *self, PyObject *const *args, Py_ssize_t nargs)
{
    if (check_count(nargs, 2) < 0) {
        return NULL;
    }
    Address address;
    PyObject *socket = args[0], *place = args[1];
    if (!can_connect_directly(self, socket, place, &address)) {
        return Py_NewRef(Py_None);
    }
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
    if (patched(FAST_NEW_SOCKET) || audit_hooks_exist() ||
        !PyArg_ParseTuple(args, "iii", &family, &type, &protocol) || type != SOCK_STREAM) {
        PyErr_Clear();
        return Py_NewRef(Py_None);
    }
    int fd = platform_open_stream(family, protocol);
    return fd < 0 ? Py_NewRef(Py_None)
                  : PyObject_CallFunction(state.socket, "iiii", family, PLATFORM_NONBLOCKING_STREAM,
                                          protocol, fd);
}

static int
run_socket_ready(Loop *loop, PyObject *future, PyObject *unused)
{
    return future_resolve(future, Py_None);
}

static const Job socket_ready_job = {.run = run_socket_ready, .kind = JOB_INTERNAL, .once = true};

/* (descriptor, whether for writing) -> a future that is done once the socket is ready. */
static PyObject *
Loop_watch_once(Loop *self, PyObject *const *args, Py_ssize_t nargs)
{
    int fd = check_count(nargs, 2) < 0 ? -1 : PyObject_AsFileDescriptor(args[0]);
    bool is_free = fd >= 0 && watch_check_no_transport(self, fd, args[0]) == 0;
    PyObject *future = is_free ? future_create(self) : NULL;
    if (future != NULL && watch_set(self, fd, args[1] == Py_True ? SIDE_WRITE : SIDE_READ,
                                    &socket_ready_job, future, NULL) < 0) {
        Py_CLEAR(future);
    }
    return future;
}

/* The same arguments and that future. A watch that has taken its place stays. */
static PyObject *
Loop_end_watch(Loop *self, PyObject *args)
{
    int fd, writes;
    PyObject *future;
    if (!PyArg_ParseTuple(args, "ipO", &fd, &writes, &future)) {
        return NULL;
    }
    return none_or_error(watch_remove(self, fd, writes ? SIDE_WRITE : SIDE_READ, future));
}

/* A descriptor to watch for a child's exit. Many builds of Python lack os.pidfd_open(). */
static PyObject *
Loop_open_child(PyObject *self, PyObject *number)
{
    int pid;
    if (!PyArg_Parse(number, "i", &pid)) {
        return NULL;
    }
    int fd = platform_open_child(pid);
    PyObject *result = fd < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(fd);
    if (result == NULL && fd >= 0) {
        close(fd);
    }
    return result;
}

PyMethodDef sockets_loop_methods[] = {
    {"_watch_once", AS_METHOD(Loop_watch_once), METH_FASTCALL, NULL},
    {"_end_watch", AS_METHOD(Loop_end_watch), METH_VARARGS, NULL},
    {"_open_child", Loop_open_child, METH_O, NULL},
    {"_open_socket", AS_METHOD(Loop_open_socket), METH_VARARGS, NULL},
    {"_attempt", AS_METHOD(Loop_attempt), METH_FASTCALL, NULL},
    {"_attempt_recv", AS_METHOD(Loop_attempt_recv), METH_FASTCALL, NULL},
    {"_attempt_recv_into", AS_METHOD(Loop_attempt_recv_into), METH_FASTCALL, NULL},
    {"_attempt_send", AS_METHOD(Loop_attempt_send), METH_FASTCALL, NULL},
    {"_attempt_connect", AS_METHOD(Loop_attempt_connect), METH_FASTCALL, NULL},
    {0},
};
