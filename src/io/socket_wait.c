#include "io/socket_wait.h"

#include "io/transport.h"
#include "loop/watch.h"
#include "support/calls.h"
#include "task/future.h"

static int
run_socket_ready(Loop *loop, PyObject *future, PyObject *unused)
{
    return future_resolve(future, Py_None);
}

static const Job socket_ready_job = {.run = run_socket_ready, .kind = JOB_INTERNAL, .once = true};

/* A socket object never reopens, so one that the poller has met is still the same open file. */
static int
introduce(Loop *loop, PyObject *socket)
{
    PyObject *reference = NULL;
    int fd;
    if (likely(Py_IS_TYPE(socket, (PyTypeObject *)state.socket))) {
        reference = PyWeakref_NewRef(socket, NULL);
        if (reference == NULL) {
            return -1;
        }
        fd = socket_descriptor(socket);
        if (likely(poller_knows(loop, fd, reference))) {
            Py_DECREF(reference);
            return fd;
        }
    } else {
        fd = PyObject_AsFileDescriptor(socket);
        if (fd < 0) {
            return -1;
        }
    }
    PyObject *number = PyLong_FromLong(fd);
    bool usable = number != NULL && watch_check_no_transport(loop, fd, number) == 0 &&
                  poller_check(loop, fd) == 0;
    Py_XDECREF(number);
    if (!usable) {
        Py_XDECREF(reference);
        return -1;
    }
    return poller_introduce(loop, fd, reference) < 0 ? -1 : fd;
}

static PyObject *
wait_until_ready(Loop *loop, PyObject *socket, Side side)
{
    PyObject *future = future_create(loop);
    int fd = future == NULL ? -1 : introduce(loop, socket);
    if (fd < 0 || watch_set(loop, fd, side, &socket_ready_job, future, NULL) < 0) {
        Py_CLEAR(future);
    }
    return future;
}

static PyObject *
Loop_readable(PyObject *self, PyObject *socket)
{
    return wait_until_ready((Loop *)self, socket, SIDE_READ);
}

static PyObject *
Loop_writable(PyObject *self, PyObject *socket)
{
    return wait_until_ready((Loop *)self, socket, SIDE_WRITE);
}

PyMethodDef socket_wait_loop_methods[] = {
    {"_readable", Loop_readable, METH_O, NULL},
    {"_writable", Loop_writable, METH_O, NULL},
    {0},
};
