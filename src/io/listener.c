#include "io/listener.h"

#include "io/address.h"
#include "io/stream.h"
#include "support/calls.h"

#include <poll.h>

typedef struct {
    PyObject *socket;
    int ip_protocol;
    int backlog;
    PyObject *protocol_factory;
    PyObject *server;
    PyObject *secure;   /* secure(stream, protocol) puts TLS on top; or None */
    PyObject *back_off; /* back_off(error), when descriptors or memory run out */
} Listener;

static int
start_connection(const Listener *listener, Transport *stream, const Address *peer)
{
    Address own;
    stream->peername = address_to_object(peer);
    if (stream->peername == NULL) {
        return -1;
    }
    stream->sockname = address_of(stream->fd, getsockname, &own);
    PyObject *protocol = stream->sockname ? PyObject_CallNoArgs(listener->protocol_factory) : NULL;
    if (protocol == NULL) {
        return -1;
    }
    int status = listener->secure == Py_None ? transport_set_protocol(stream, protocol) : 0;
    if (status == 0) {
        status = stream_start(stream, listener->server, NULL);
    }
    if (status == 0 && listener->secure != Py_None) {
        status = discard_result(call_function(listener->secure, (PyObject *)stream, protocol));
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

/* Each connection has a copy of the server's context, from its protocol's creation on. */
static int
serve(Loop *loop, const Listener *listener, int fd, const Address *peer)
{
    Transport *stream = stream_new(loop, Py_None, NULL);
    if (stream == NULL) {
        close(fd);
        return -1;
    }
    stream->fd = fd;
    stream->family = peer->any.sa_family;
    stream->ip_protocol = (uint16_t)listener->ip_protocol;
    PyObject *context = Py_NewRef(stream->context);
    int status = PyContext_Enter(context);
    if (status == 0) {
        status = start_connection(listener, stream, peer);
        status = PyContext_Exit(context) < 0 ? -1 : status;
    }
    if (status < 0) {
        status = abandon_connection(stream);
    }
    Py_DECREF(context);
    Py_DECREF(stream);
    return status;
}

static int
handle_accept_error(const Listener *listener)
{
    if (errno_means_wait()) {
        return 0;
    }
    bool exhausted = errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM;
    PyErr_SetFromErrno(PyExc_OSError);
    if (!exhausted) {
        return -1;
    }
    PyObject *error = PyErr_GetRaisedException();
    int status = discard_result(call_function(listener->back_off, error));
    Py_DECREF(error);
    return status;
}

/* The reader callback of a listening socket. */
static PyObject *
Loop_accept_connections(PyObject *loop, PyObject *args)
{
    Listener listener;
    if (!PyArg_ParseTuple(args, "O!iiOOOO", state.socket, &listener.socket, &listener.ip_protocol,
                          &listener.backlog, &listener.protocol_factory, &listener.server,
                          &listener.secure, &listener.back_off)) {
        return NULL;
    }
    for (int attempt = 0; attempt <= Py_MAX(listener.backlog, 0); attempt++) {
        int listening = socket_descriptor(listener.socket);
        /* Asking is far cheaper than an accept() that finds nothing, which first makes a socket. */
        if (attempt > 0 && poll(&(struct pollfd){listening, POLLIN, 0}, 1, 0) <= 0) {
            break;
        }
        Address peer;
        int fd = platform_accept(listening, &peer.any, address_room(&peer));
        if (fd < 0 && errno != ECONNABORTED) {
            return none_or_error(handle_accept_error(&listener));
        }
        if (fd >= 0 && serve((Loop *)loop, &listener, fd, &peer) < 0) {
            return NULL;
        }
    }
    return Py_NewRef(Py_None);
}

PyMethodDef listener_loop_methods[] = {
    {"_accept_connections", Loop_accept_connections, METH_VARARGS, NULL},
    {0},
};
