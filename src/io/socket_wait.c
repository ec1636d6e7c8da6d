#include "io/socket_wait.h"

#include "loop/watch.h"
#include "support/calls.h"
#include "task/future.h"

static int
run_socket_ready(Loop *loop, PyObject *future, PyObject *unused)
{
    return future_resolve(future, Py_None);
}

static const Job socket_ready_job = {.run = run_socket_ready, .kind = JOB_INTERNAL, .once = true};

/* The done callback of a wait, which leaves its watch behind if it is cancelled. */
static PyObject *
remove_watch(PyObject *place, PyObject *future)
{
    long number = PyLong_AsLong(place);
    if (likely(Py_IS_TYPE(future, layout.Future) && ((Future *)future)->state == FUTURE_FINISHED)) {
        Py_RETURN_NONE;
    }
    PyObject *loop = call_method(STR(get_loop), future);
    int status = loop == NULL ? -1 : 0;
    if (loop != NULL && PyObject_TypeCheck(loop, state.LoopCore)) {
        status = watch_remove((Loop *)loop, (int)(number / 2), (Side)(number % 2), future);
    }
    Py_XDECREF(loop);
    return none_or_error(status);
}

static int
watch_until_done(Loop *loop, int fd, Side side, PyObject *future)
{
    static PyMethodDef method = {"remove_watch", remove_watch, METH_O, NULL};
    PyObject *place = PyLong_FromLong((2L * fd) + side);
    PyObject *callback = place == NULL ? NULL : PyCFunction_New(&method, place);
    int status = callback == NULL
                     ? -1
                     : discard_result(call_method(STR(add_done_callback), future, callback));
    Py_XDECREF(callback);
    Py_XDECREF(place);
    return status < 0 ? -1 : watch_set(loop, fd, side, &socket_ready_job, future, NULL);
}

static PyObject *
wait_until_ready(Loop *loop, PyObject *socket, Side side)
{
    int fd = PyObject_AsFileDescriptor(socket);
    PyObject *number = fd < 0 ? NULL : PyLong_FromLong(fd);
    bool is_free = number != NULL && watch_check_no_transport(loop, fd, number) == 0;
    Py_XDECREF(number);
    PyObject *future = is_free ? future_create(loop) : NULL;
    if (future != NULL && watch_until_done(loop, fd, side, future) < 0) {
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

/* A descriptor to watch for a child's exit. */
static PyObject *
Loop_open_child(PyObject *self, PyObject *pid)
{
    long number = PyLong_AsLong(pid);
    if (number == -1 && PyErr_Occurred()) {
        return NULL;
    }
    int fd = platform_open_child((pid_t)number);
    PyObject *result = fd < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(fd);
    if (result == NULL && fd >= 0) {
        close(fd);
    }
    return result;
}

PyMethodDef socket_wait_loop_methods[] = {
    {"_open_child", Loop_open_child, METH_O, NULL},
    {"_readable", Loop_readable, METH_O, NULL},
    {"_writable", Loop_writable, METH_O, NULL},
    {0},
};
