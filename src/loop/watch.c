#include "loop/watch.h"

#include "support/calls.h"

enum { HIGHEST_UNCHECKED = 65535 };

/* Returns whether there was a watch, or -1. */
static int
retire(Entry *watch)
{
    int status = watch->job == &handle_job ? handle_cancel((Handle *)watch->target) : 0;
    entry_release(watch);
    return status < 0 ? -1 : watch->job != NULL;
}

/* `watch` is stolen. */
static int
replace_watch(Loop *loop, int fd, Side side, Entry watch)
{
    if (poller_watch(loop, fd, side, &watch) < 0) {
        entry_release(&watch);
        return -1;
    }
    return status_of(retire(&watch));
}

int
watch_set(Loop *loop, int fd, Side side, const Job *job, PyObject *target, PyObject *context)
{
    return replace_watch(loop, fd, side, entry_new(job, target, NULL, context));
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
add_watch(Loop *loop, Side side, bool public, PyObject *const *args, Py_ssize_t nargs,
          PyObject *kwnames)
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
    /* The table has a place for every number up to the highest, so a wild one must not get in. */
    if (fd > HIGHEST_UNCHECKED && fcntl(fd, F_GETFD) < 0) {
        return PyErr_SetFromErrno(PyExc_OSError);
    }
    PyObject *handle = (PyObject *)handle_new(state.Handle, loop, values[1], args + 2,
                                              Py_MAX(nargs - 2, 0), values[2]);
    PyObject *known_by = PyLong_Check(file) ? NULL : file;
    if (handle == NULL ||
        replace_watch(loop, fd, side, entry_new(&handle_job, handle, known_by, NULL)) < 0) {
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

/* The public methods, and those that asyncio's own code calls, whose names start with "_". */
#define WATCH_METHODS(name, function, side)                                                        \
    static PyObject *Loop_##name(Loop *self, PyObject *const *args, Py_ssize_t nargs,              \
                                 PyObject *kwnames)                                                \
    {                                                                                              \
        return patched(FAST_WATCH) ? call_inherited(state.SelectorEventLoop, STR(name),            \
                                                    (PyObject *)self, args, nargs, kwnames)        \
                                   : function(self, side, true, args, nargs, kwnames);             \
    }                                                                                              \
    static PyObject *Loop_own_##name(Loop *self, PyObject *const *args, Py_ssize_t nargs,          \
                                     PyObject *kwnames)                                            \
    {                                                                                              \
        return function(self, side, false, args, nargs, kwnames);                                  \
    }

WATCH_METHODS(add_reader, add_watch, SIDE_READ)
WATCH_METHODS(add_writer, add_watch, SIDE_WRITE)
WATCH_METHODS(remove_reader, remove_watch, SIDE_READ)
WATCH_METHODS(remove_writer, remove_watch, SIDE_WRITE)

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

PyMethodDef watch_methods[] = {
    {"add_reader", AS_METHOD(Loop_add_reader), METH_FASTCALL | METH_KEYWORDS,
     "add_reader($self, /, fd, callback, *args)\n--\n\nRun a callback whenever fd is readable."},
    {"add_writer", AS_METHOD(Loop_add_writer), METH_FASTCALL | METH_KEYWORDS,
     "add_writer($self, /, fd, callback, *args)\n--\n\nRun a callback whenever fd is writable."},
    {"remove_reader", AS_METHOD(Loop_remove_reader), METH_FASTCALL | METH_KEYWORDS,
     "remove_reader($self, /, fd)\n--\n\nStop that, and return whether there was a reader."},
    {"remove_writer", AS_METHOD(Loop_remove_writer), METH_FASTCALL | METH_KEYWORDS,
     "remove_writer($self, /, fd)\n--\n\nStop that, and return whether there was a writer."},
    {"_add_reader", AS_METHOD(Loop_own_add_reader), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"_add_writer", AS_METHOD(Loop_own_add_writer), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"_remove_reader", AS_METHOD(Loop_own_remove_reader), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"_remove_writer", AS_METHOD(Loop_own_remove_writer), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"_ensure_fd_no_transport", Loop_ensure_fd_no_transport, METH_O, NULL},
    {"_watched_events", Loop_watched_events, METH_O, NULL},
    {0},
};
