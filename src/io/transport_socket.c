/* A transport's descriptor, and the Python socket that stands for it. */
#include "io/transport.h"

#include "io/address.h"
#include "loop/watch.h"
#include "support/calls.h"

static PyObject *
note_audit(void *is_audited)
{
    *(bool *)is_audited = true;
    PyErr_SetNone(PyExc_StopIteration);
    return NULL;
}

/* PySys_Audit() builds its arguments only if there are hooks. Failing there raises no event. */
bool
audit_hooks_exist(void)
{
    bool is_audited = false;
    if (unlikely(PySys_Audit("aioev", "O&", note_audit, &is_audited) < 0)) {
        PyErr_Clear();
    }
    return is_audited;
}

int
socket_descriptor(PyObject *socket)
{
    static PyCFunction cache;
    PyCFunction fileno = shared_load(cache);
    if (unlikely(fileno == NULL)) {
        PyObject *method = class_attribute((PyTypeObject *)state.raw_socket, STR(fileno));
        fileno = ((PyMethodDescrObject *)method)->d_method->ml_meth;
        shared_store(cache, fileno);
    }
    PyObject *number = fileno(socket, NULL);
    if (unlikely(number == NULL)) {
        PyErr_Clear(); /* No memory for an int: the call that follows fails, and says so. */
        return -1;
    }
    int fd = (int)PyLong_AsLong(number);
    Py_DECREF(number);
    return fd;
}

int
transport_adopt_socket(Transport *self, PyObject *socket, PyObject *extra)
{
    int fd = socket_descriptor(socket);
    if (watch_check_no_transport(self->loop, fd, socket) < 0) {
        return -1;
    }
    Address address = {0};
    self->sockname = address_of(fd, getsockname, &address);
    self->family = address.any.sa_family;
    self->peername = self->sockname == NULL ? NULL : address_of(fd, getpeername, &address);
    if (self->peername == NULL) {
        return -1;
    }
    self->extra = PyDict_Check(extra) ? Py_NewRef(extra) : NULL;
    self->file = Py_NewRef(socket);
    self->fd = fd;
    return 0;
}

/* What socket.socket.__init__ does, without its bytecode: an interrupt there would drop a socket
 * that already owns the descriptor, and so close it. The listener checks that function. */
PyObject *
transport_socket(Transport *self)
{
    if (self->file != NULL) {
        return Py_NewRef(self->file);
    }
    PyTypeObject *raw = (PyTypeObject *)state.raw_socket;
    /* Once released, there is only a closed socket of the same kind to offer. */
    bool released = transport_is_released(self);
    PyObject *args = Py_BuildValue(released ? "iii" : "iiii", self->family,
                                   PLATFORM_NONBLOCKING_STREAM, self->ip_protocol, self->fd);
    PyObject *socket = args == NULL ? NULL : raw->tp_new((PyTypeObject *)state.socket, args, NULL);
    PyObject *zero = socket == NULL ? NULL : PyLong_FromLong(0);
    int status = (zero == NULL || PyObject_SetAttr(socket, STR(_io_refs), zero) < 0)
                     ? -1
                     : PyObject_SetAttr(socket, STR(_closed), Py_False);
    if (status == 0 && self->file == NULL && transport_is_released(self) == released) {
        status = raw->tp_init(socket, args, NULL);
        if (status < 0 && released && PyErr_ExceptionMatches(PyExc_OSError)) {
            PyErr_Clear(); /* With no descriptor to spare, it is closed but of no kind. */
            status = 0;
        }
        /* An audit hook or another thread may have got in between. */
        if (status == 0 && (transport_is_released(self) || self->file != NULL)) {
            status =
                discard_result(PyObject_CallMethod(socket, released ? "close" : "detach", NULL));
        }
    }
    if (status == 0 && self->file == NULL) {
        self->file = Py_NewRef(socket);
    }
    Py_XDECREF(zero);
    Py_XDECREF(socket);
    Py_XDECREF(args);
    return status < 0 ? NULL : Py_NewRef(self->file);
}

PyObject *
transport_call_socket(Transport *self, const char *method, PyObject *arguments)
{
    PyObject *socket = arguments == NULL ? NULL : transport_socket(self);
    PyObject *result = socket == NULL ? NULL : PyObject_CallMethod(socket, method, "O", arguments);
    Py_XDECREF(socket);
    Py_XDECREF(arguments);
    return result;
}

/* Leave the socket object closed and return its descriptor; or -1, with no exception, if its own
 * close() is needed. That waits for the files from makefile(), which `_io_refs` counts. */
static int
detach_socket(Transport *self)
{
    if (!transport_has_socket(self) || transport_socket_is_patched(self, FAST_SOCKET_SETUP)) {
        return -1;
    }
    PyObject *socket = self->file;
    int fd = socket_descriptor(socket);
    if (result_is_true(PyObject_GetAttr(socket, STR(_io_refs))) != 0 || fd < 0 ||
        PyObject_SetAttr(socket, STR(_closed), Py_True) < 0 ||
        discard_result(call_inherited(state.raw_socket, STR(detach), socket, NULL, 0, NULL)) < 0) {
        PyErr_Clear();
        return -1;
    }
    return fd;
}

/* Python's close() always gives up the GIL, which beside a busy thread takes 5 ms to get back. */
int
transport_close_descriptor(Transport *self)
{
    int fd = self->file == NULL ? self->fd : detach_socket(self);
    if (fd < 0) {
        return self->file == NULL ? 0 : discard_result(call_method(STR(close), self->file));
    }
    PyThreadState *thread = platform_close_may_wait(fd) ? PyEval_SaveThread() : NULL;
    bool failed = close(fd) < 0 && errno != ECONNRESET;
    if (thread != NULL) {
        PyEval_RestoreThread(thread);
    }
    if (failed) {
        PyErr_SetFromErrno(PyExc_OSError);
    }
    return failed ? -1 : 0;
}
