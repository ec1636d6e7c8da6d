#include "io/sockets.h"

#include "io/address.h"
#include "io/transport.h"
#include "io/writing.h"
#include "loop/watch.h"
#include "support/calls.h"
#include "task/future.h"

#include <sys/stat.h>

enum { LARGEST_FILE_BLOCK = 1 << 30 };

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
    if (result == NULL && (PyErr_ExceptionMatches(PyExc_BlockingIOError) ||
                           PyErr_ExceptionMatches(PyExc_InterruptedError))) {
        PyErr_Clear();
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
    if (!is_plain_socket(self, args[0]) || size <= 0 || size > READ_SIZE) {
        return attempt_method(self, STR(recv), args, nargs);
    }
    char *buffer = loop_scratch(self, SCRATCH_SOCKET_CALL);
    if (buffer == NULL) {
        return NULL;
    }
    ssize_t received = recv(socket_descriptor(args[0]), buffer, (size_t)size, MSG_DONTWAIT);
    if (received < 0) {
        return none_if_waiting();
    }
    self->stats.bytes_read += (uint64_t)received;
    return PyBytes_FromStringAndSize(buffer, received);
}

static PyObject *
Loop_attempt_recv_into(Loop *self, PyObject *const *args, Py_ssize_t nargs)
{
    if (check_count(nargs, 2) < 0) {
        return NULL;
    }
    if (!is_plain_socket(self, args[0])) {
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
    self->stats.bytes_read += (uint64_t)Py_MAX(received, 0);
    PyBuffer_Release(&view);
    return result;
}

static Py_ssize_t
send_some(Loop *loop, PyObject *const *args, const Part *part)
{
    if (is_plain_socket(loop, args[0])) {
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
    self->stats.bytes_written += (uint64_t)Py_MAX(sent, 0);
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

/* Returns how much was sent, or -1. Like asyncio, it takes a file of no size for an empty one. */
static ssize_t
send_block(int socket, int file, off_t position, size_t wanted, bool *is_finished)
{
    struct stat facts;
    if (fstat(file, &facts) < 0) {
        return -1;
    }
    *is_finished = true;
    if (wanted == 0 && facts.st_size == 0) {
        return 0;
    }
    size_t size = wanted == 0 ? LARGEST_FILE_BLOCK : Py_MIN(wanted, LARGEST_FILE_BLOCK);
    ssize_t sent = platform_send_file(socket, file, &position, size);
    if (sent < 0 && !errno_means_wait()) {
        return -1;
    }
    *is_finished = sent == 0 || (sent > 0 && ((size_t)sent == wanted || position == facts.st_size));
    lseek(file, position, SEEK_SET);
    return Py_MAX(sent, 0);
}

/* (socket, file's descriptor, position, bytes wanted or 0 for all) -> (bytes sent, is finished) */
static PyObject *
Loop_attempt_sendfile(Loop *self, PyObject *args)
{
    PyObject *socket;
    int file;
    long long position;
    Py_ssize_t wanted;
    if (!PyArg_ParseTuple(args, "O!iLn", state.socket, &socket, &file, &position, &wanted)) {
        return NULL;
    }
    int fd = socket_descriptor(socket);
    bool is_finished;
    PyThreadState *thread = PyEval_SaveThread(); /* The disk may be slow. */
    ssize_t sent = send_block(fd, file, position, (size_t)wanted, &is_finished);
    PyEval_RestoreThread(thread);
    if (sent < 0) {
        return PyErr_SetFromErrno(PyExc_OSError);
    }
    self->stats.bytes_written += (uint64_t)sent;
    return Py_BuildValue("nO", sent, is_finished ? Py_True : Py_False);
}

/* Whether asyncio would only pass `place` to the real connect(), which would not block; or -1. */
static int
can_connect_directly(Loop *loop, PyObject *socket, PyObject *place, Address *address)
{
    PyTypeObject *raw = (PyTypeObject *)state.raw_socket;
    /* Sandboxes for tests patch connect() on the class. */
    if (!is_plain_socket(loop, socket) ||
        class_attribute(Py_TYPE(socket), STR(connect)) != class_attribute(raw, STR(connect))) {
        return 0;
    }
    int blocks = result_is_true(call_method(STR(getblocking), socket));
    int family = AF_UNIX;
    if (blocks == 0) {
        getsockopt(socket_descriptor(socket), SOL_SOCKET, SO_DOMAIN, &family,
                   &(socklen_t){sizeof family});
    }
    return blocks < 0 ? -1
                      : address_family_is_known(family) && address_parse(family, place, address);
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

PyMethodDef sockets_loop_methods[] = {
    {"_attempt", AS_METHOD(Loop_attempt), METH_FASTCALL, NULL},
    {"_attempt_recv", AS_METHOD(Loop_attempt_recv), METH_FASTCALL, NULL},
    {"_attempt_recv_into", AS_METHOD(Loop_attempt_recv_into), METH_FASTCALL, NULL},
    {"_attempt_send", AS_METHOD(Loop_attempt_send), METH_FASTCALL, NULL},
    {"_attempt_sendfile", AS_METHOD(Loop_attempt_sendfile), METH_VARARGS, NULL},
    {"_attempt_connect", AS_METHOD(Loop_attempt_connect), METH_FASTCALL, NULL},
    {0},
};
