#include "loop/watch.h"

#include "support/calls.h"

/* Returns whether someone was waiting, or -1. */
static int
retire(Entry *watch)
{
    int waiting = watch->job != NULL;
    if (watch->job == &handle_job) {
        waiting = handle_cancel((Handle *)watch->target) < 0 ? -1 : 1;
    } else if (waiting && watch->job->once) {
        /* A socket call's future. Cancelling it leaves the watch behind. */
        int done = result_is_true(call_method(STR(done), watch->target));
        waiting = done < 0 ? -1 : !done;
    }
    entry_release(watch);
    return waiting;
}

int
watch_set(Loop *loop, int fd, Side side, const Job *job, PyObject *target, PyObject *context)
{
    Entry replaced;
    if (poller_watch(loop, fd, side, entry_new(job, target, NULL, context), &replaced) < 0) {
        entry_release(&replaced);
        return -1;
    }
    return retire(&replaced) < 0 ? -1 : 0;
}

int
watch_remove(Loop *loop, int fd, Side side, PyObject *target)
{
    Entry removed = poller_unwatch(loop, fd, side, target);
    return retire(&removed);
}

/* The number of an int or a file object, which may be negative or too large for a descriptor. */
static int
read_number(PyObject *file, long *number)
{
    PyObject *integer = PyLong_Check(file) ? Py_NewRef(file) : call_method(STR(fileno), file);
    if (integer != NULL && !PyLong_Check(integer)) {
        Py_SETREF(integer, PyNumber_Long(integer));
    }
    if (integer == NULL) {
        if (PyErr_ExceptionMatches(PyExc_AttributeError) ||
            PyErr_ExceptionMatches(PyExc_TypeError) || PyErr_ExceptionMatches(PyExc_ValueError)) {
            PyErr_Clear();
            PyErr_Format(PyExc_ValueError, "Invalid file object: %R", file);
        }
        return -1;
    }
    int overflow;
    *number = PyLong_AsLongAndOverflow(integer, &overflow);
    if (overflow > 0) {
        *number = LONG_MAX;
    }
    Py_DECREF(integer);
    return 0;
}

static inline int
as_descriptor(long number)
{
    return (number < 0 || number > INT_MAX) ? -1 : (int)number;
}

/* Sockets of unusual kinds get asyncio's own transports, which it lists in `_transports`. */
static int
check_no_stock_transport(Loop *loop, PyObject *file)
{
    PyObject *transports = PyObject_GetAttr((PyObject *)loop, STR(_transports));
    if (transports == NULL) {
        return -1;
    }
    int any = result_is_true(PyObject_GetAttr(transports, STR(data)));
    Py_DECREF(transports);
    if (any <= 0) {
        return any;
    }
    return discard_result(call_inherited(state.SelectorEventLoop, STR(_ensure_fd_no_transport),
                                         (PyObject *)loop, &file, 1, NULL));
}

int
watch_check_no_transport(Loop *loop, int fd, PyObject *file)
{
    PyObject *owner = poller_owner(loop, fd);
    if (owner == NULL) {
        return check_no_stock_transport(loop, file);
    }
    PyErr_Format(PyExc_RuntimeError, "File descriptor %R is used by transport %R", file, owner);
    Py_DECREF(owner);
    return -1;
}

static PyObject *
Loop_ensure_fd_no_transport(PyObject *self, PyObject *file)
{
    long number;
    if (read_number(file, &number) < 0) {
        return NULL;
    }
    return none_or_error(watch_check_no_transport((Loop *)self, as_descriptor(number), file));
}

static PyObject *
raise_invalid(long number)
{
    if (number < 0) {
        return PyErr_Format(PyExc_ValueError, "Invalid file descriptor: %ld", number);
    }
    return PyErr_Format(PyExc_OverflowError, "Python int too large to convert to C int");
}

static PyObject *
add(Loop *loop, Side side, bool public, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    const Signature signature = {side == SIDE_READ ? "add_reader" : "add_writer",
                                 {&STR(fd), &STR(callback), &STR(context)},
                                 public ? 2 : 3,
                                 .required = 2,
                                 .positional = 2,
                                 true};
    PyObject *values[3] = {0};
    long number;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        read_number(values[0], &number) < 0) {
        return NULL;
    }
    PyObject *file = values[0];
    int fd = as_descriptor(number);
    if ((public && watch_check_no_transport(loop, fd, file) < 0) || loop_check_open(loop) < 0) {
        return NULL;
    }
    if (fd < 0) {
        return raise_invalid(number);
    }
    if (poller_check(loop, fd) < 0) {
        return NULL;
    }
    PyObject *handle = (PyObject *)handle_new(state.Handle, loop, values[1], args + 2,
                                              Py_MAX(nargs - 2, 0), values[2]);
    if (handle == NULL ||
        poller_introduce(loop, fd, PyLong_Check(file) ? NULL : Py_NewRef(file)) < 0 ||
        watch_set(loop, fd, side, &handle_job, handle, NULL) < 0) {
        Py_XDECREF(handle);
        return NULL;
    }
    if (public) {
        Py_SETREF(handle, Py_NewRef(Py_None));
    }
    return handle;
}

static PyObject *
remove_watch(Loop *loop, Side side, bool public, PyObject *const *args, Py_ssize_t nargs,
             PyObject *kwnames)
{
    const Signature signature = {side == SIDE_READ ? "remove_reader" : "remove_writer",
                                 {&STR(fd)},
                                 1,
                                 .required = 1,
                                 .positional = 1};
    PyObject *file;
    long number;
    if (parse_arguments(&signature, args, nargs, kwnames, &file) < 0 ||
        read_number(file, &number) < 0) {
        return NULL;
    }
    int fd = as_descriptor(number);
    if (public && watch_check_no_transport(loop, fd, file) < 0) {
        return NULL;
    }
    if (!loop->open) {
        return Py_NewRef(Py_False);
    }
    if (number < 0) {
        fd = poller_find(loop, file); /* a socket that was closed since it was added */
        if (fd < 0) {
            return raise_invalid(number);
        }
    }
    int removed = watch_remove(loop, fd, side, NULL);
    return removed < 0 ? NULL : PyBool_FromLong(removed);
}

#define WATCH_METHOD(name, function, side, public)                                                 \
    static PyObject *name(Loop *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)  \
    {                                                                                              \
        return function(self, side, public, args, nargs, kwnames);                                 \
    }

WATCH_METHOD(Loop_add_reader, add, SIDE_READ, true)
WATCH_METHOD(Loop_add_writer, add, SIDE_WRITE, true)
WATCH_METHOD(Loop_remove_reader, remove_watch, SIDE_READ, true)
WATCH_METHOD(Loop_remove_writer, remove_watch, SIDE_WRITE, true)
WATCH_METHOD(Loop_add_own_reader, add, SIDE_READ, false)
WATCH_METHOD(Loop_add_own_writer, add, SIDE_WRITE, false)
WATCH_METHOD(Loop_remove_own_reader, remove_watch, SIDE_READ, false)
WATCH_METHOD(Loop_remove_own_writer, remove_watch, SIDE_WRITE, false)

static PyObject *
Loop_watched_events(PyObject *self, PyObject *file)
{
    long number;
    if (read_number(file, &number) < 0) {
        return NULL;
    }
    int fd = as_descriptor(number);
    /* The bits of selectors.EVENT_READ and EVENT_WRITE. */
    return PyLong_FromLong((poller_job((Loop *)self, fd, SIDE_READ) != NULL) |
                           (poller_job((Loop *)self, fd, SIDE_WRITE) != NULL) << 1);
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

PyMethodDef watch_methods[] = {
    {"add_reader", AS_METHOD(Loop_add_reader), METH_FASTCALL | METH_KEYWORDS,
     "add_reader($self, /, fd, callback, *args)\n--\n\nRun a callback whenever fd is readable."},
    {"add_writer", AS_METHOD(Loop_add_writer), METH_FASTCALL | METH_KEYWORDS,
     "add_writer($self, /, fd, callback, *args)\n--\n\nRun a callback whenever fd is writable."},
    {"remove_reader", AS_METHOD(Loop_remove_reader), METH_FASTCALL | METH_KEYWORDS,
     "remove_reader($self, /, fd)\n--\n\nStop that, and return whether there was a reader."},
    {"remove_writer", AS_METHOD(Loop_remove_writer), METH_FASTCALL | METH_KEYWORDS,
     "remove_writer($self, /, fd)\n--\n\nStop that, and return whether there was a writer."},
    {"_add_reader", AS_METHOD(Loop_add_own_reader), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"_add_writer", AS_METHOD(Loop_add_own_writer), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"_remove_reader", AS_METHOD(Loop_remove_own_reader), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"_remove_writer", AS_METHOD(Loop_remove_own_writer), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"_ensure_fd_no_transport", Loop_ensure_fd_no_transport, METH_O, NULL},
    {"_open_child", Loop_open_child, METH_O, NULL},
    {"_watched_events", Loop_watched_events, METH_O, NULL},
    {0},
};
