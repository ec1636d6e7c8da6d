/* The turns are asyncio's: one accepts a connection, the next makes its protocol, and the third
 * calls connection_made(). asyncio starts a task for the second, where this queues a job. */
#include "io/listener.h"

#include "io/address.h"
#include "io/stream.h"
#include "support/calls.h"

#include <poll.h>

/* The tuple in which _loop/servers.py describes a listening socket. */
typedef enum {
    SOCKET,
    IP_PROTOCOL,
    BACKLOG,
    PROTOCOL_FACTORY,
    SERVER,
    SECURE,       /* secure(stream, protocol) puts TLS on top; or None */
    BACK_OFF,     /* back_off(error), when descriptors or memory run out */
    STOCK_ACCEPT, /* stock_accept() does it all in asyncio's way */
    FIELD_COUNT,
} Field;

static inline PyObject *
field(PyObject *listener, Field index)
{
    return PyTuple_GET_ITEM(listener, index);
}

static int
start_connection(Transport *stream, PyObject *listener)
{
    PyObject *protocol = PyObject_CallNoArgs(field(listener, PROTOCOL_FACTORY));
    if (protocol == NULL) {
        return -1;
    }
    PyObject *secure = null_if_none(field(listener, SECURE));
    int status = secure == NULL ? transport_set_protocol(stream, protocol) : 0;
    if (status == 0) {
        status = stream_start(stream, field(listener, SERVER), NULL);
    }
    if (status == 0 && secure != NULL) {
        status = discard_result(call_function(secure, (PyObject *)stream, protocol));
    }
    Py_DECREF(protocol);
    return status;
}

/* Like asyncio, this drops the connection and speaks of it only in debug mode. */
static int
abandon_connection(Transport *stream)
{
    bool leaves_loop = error_leaves_loop();
    PyObject *exception = PyErr_GetRaisedException();
    int status = transport_release(stream);
    if (status < 0 || leaves_loop) {
        return error_restore(exception);
    }
    if (stream->loop->debug) {
        status = transport_report(stream, "Error on transport creation for incoming connection",
                                  exception);
    }
    Py_DECREF(exception);
    return status;
}

static int
serve(Transport *stream, PyObject *listener)
{
    return start_connection(stream, listener) < 0 ? abandon_connection(stream) : 0;
}
TRANSPORT_JOB(serve, "connection_made");

/* The stream owns the descriptor from here on, and has a copy of the server's context. */
static int
take_connection(Loop *loop, PyObject *listener, int fd, const Address *peer, int ip_protocol)
{
    Transport *stream = stream_new(loop, state.no_protocol, NULL);
    if (stream == NULL) {
        close(fd);
        return -1;
    }
    Address own;
    stream->fd = fd;
    stream->family = peer->any.sa_family;
    stream->ip_protocol = (uint16_t)ip_protocol;
    stream->peername = address_to_object(peer);
    stream->sockname = stream->peername == NULL ? NULL : address_of(fd, getsockname, &own);
    bool failed = stream->sockname == NULL || transport_schedule(stream, &serve_job, listener) < 0;
    int status = failed ? abandon_connection(stream) : 0;
    Py_DECREF(stream);
    return status;
}

static int
handle_accept_error(PyObject *listener)
{
    if (errno != EMFILE && errno != ENFILE && errno != ENOBUFS && errno != ENOMEM) {
        return raise_errno_unless_would_block();
    }
    PyErr_SetFromErrno(PyExc_OSError);
    PyObject *error = PyErr_GetRaisedException();
    PyObject *outer = except_begin(error);
    int status = discard_result(call_function(field(listener, BACK_OFF), error));
    except_end(outer);
    Py_DECREF(error);
    return status;
}

/* A process that shares the socket may have made it blocking, and may take the connection first. */
static int
accept_one(int listening, bool blocks, Address *peer)
{
    PyThreadState *thread = blocks ? PyEval_SaveThread() : NULL;
    int fd = platform_accept(listening, &peer->any, address_room(peer));
    if (thread != NULL) {
        PyEval_RestoreThread(thread); /* It keeps errno. */
    }
    return fd;
}

/* asyncio logs each connection in debug mode, starts its task through the task factory, and makes
 * a socket object, which raises an audit event. */
static bool
must_give_way(Loop *loop, PyObject *socket)
{
    return !loop_is_plain(loop) || null_if_none(loop->task_factory) != NULL ||
           loop_gives_way(loop, FAST_ACCEPT | FAST_CREATE_TASK) ||
           patched(FAST_TRANSPORT | FAST_SOCKET_SETUP | FAST_TLS_LAYER) ||
           !Py_IS_TYPE(socket, (PyTypeObject *)state.socket) || audit_hooks_exist();
}

/* The reader callback of a listening socket. */
static PyObject *
Loop_accept_connections(PyObject *self, PyObject *listener)
{
    if (!PyTuple_CheckExact(listener) || PyTuple_GET_SIZE(listener) != FIELD_COUNT) {
        return PyErr_Format(PyExc_TypeError, "expected a tuple of %d items", FIELD_COUNT);
    }
    Loop *loop = (Loop *)self;
    PyObject *socket = field(listener, SOCKET);
    if (must_give_way(loop, socket)) {
        return PyObject_CallNoArgs(field(listener, STOCK_ACCEPT));
    }
    long ip_protocol = PyLong_AsLong(field(listener, IP_PROTOCOL));
    long backlog = PyErr_Occurred() ? 0 : PyLong_AsLong(field(listener, BACKLOG));
    if (PyErr_Occurred()) {
        return NULL;
    }
    bool blocks = descriptor_blocks(socket_descriptor(socket));
    for (long attempt = 0; attempt <= Py_MAX(backlog, 0); attempt++) {
        int listening = socket_descriptor(socket);
        /* Asking is far cheaper than an accept() that finds nothing, which first makes a socket. */
        if (attempt > 0 && poll(&(struct pollfd){listening, POLLIN, 0}, 1, 0) <= 0) {
            break;
        }
        Address peer;
        int fd = accept_one(listening, blocks, &peer);
        if (fd < 0 && errno != ECONNABORTED) {
            return none_or_error(handle_accept_error(listener));
        }
        if (fd >= 0 && take_connection(loop, listener, fd, &peer, (int)ip_protocol) < 0) {
            return NULL;
        }
    }
    return Py_NewRef(Py_None);
}

PyMethodDef listener_loop_methods[] = {
    {"_accept_connections", Loop_accept_connections, METH_O, NULL},
    {0},
};
