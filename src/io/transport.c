#include "io/transport.h"

#include "io/address.h"
#include "io/batch.h"
#include "loop/scratch.h"
#include "loop/watch.h"
#include "support/calls.h"
#include "task/future.h"

enum { QUIETLY_DROPPED_WRITES = 4 };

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
raise_errno_unless_would_block(void)
{
    if (errno_means_wait()) {
        return 0;
    }
    PyErr_SetFromErrno(PyExc_OSError);
    return -1;
}

bool
forgive_would_block(void)
{
    bool would_block = PyErr_ExceptionMatches(PyExc_BlockingIOError) ||
                       PyErr_ExceptionMatches(PyExc_InterruptedError);
    if (would_block) {
        PyErr_Clear();
    }
    return would_block;
}

int
socket_descriptor(PyObject *socket)
{
    static PyCFunction fileno;
    if (unlikely(fileno == NULL)) {
        PyObject *method = class_attribute((PyTypeObject *)state.raw_socket, STR(fileno));
        fileno = ((PyMethodDescrObject *)method)->d_method->ml_meth;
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
transport_set_protocol(Transport *self, PyObject *protocol)
{
    int is_buffered = PyObject_IsInstance(protocol, state.BufferedProtocol);
    if (is_buffered < 0) {
        return -1;
    }
    self->delivery = is_buffered ? DELIVER_INTO_BUFFER : DELIVER_BYTES;
    Py_SETREF(self->protocol, Py_NewRef(protocol));
    return 0;
}

Transport *
transport_new(PyTypeObject *type, const TransportOps *ops, Loop *loop, PyObject *protocol,
              PyObject *context)
{
    Transport *self = (Transport *)PyType_GenericAlloc(type, 0);
    if (self == NULL) {
        return NULL;
    }
    self->ops = ops;
    self->loop = (Loop *)Py_NewRef(loop);
    self->protocol = Py_NewRef(Py_None);
    self->fd = -1;
    self->max_size = SCRATCH_SIZE;
    self->first_read_turn = NOT_WATCHING;
    self->high_water = ops->high_water;
    self->low_water = ops->high_water / 4;
    self->context = null_if_none(context) ? Py_NewRef(context) : PyContext_CopyCurrent();
    if (self->context == NULL || transport_set_protocol(self, protocol) < 0) {
        Py_CLEAR(self);
    }
    return self;
}

int
transport_adopt_socket(Transport *self, PyObject *socket, PyObject *extra)
{
    int fd = socket_descriptor(socket);
    if (watch_check_no_transport(self->loop, fd, socket) < 0 || poller_check(self->loop, fd) < 0) {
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

int
transport_schedule(Transport *self, const Job *job, PyObject *arg)
{
    if (loop_check_open(self->loop) < 0 ||
        (unlikely(self->loop->debug) &&
         discard_result(call_method(STR(_check_thread), (PyObject *)self->loop)) < 0)) {
        return -1;
    }
    return loop_push(self->loop, job, (PyObject *)self, arg, self->context);
}

/* From 3.13, a server keeps a set of its transports; before, only their number. */
static int
tell_server(Transport *self, PyObject *server, PyObject *method)
{
    PyObject *args[] = {server, (PyObject *)self};
    return discard_result(PyObject_VectorcallMethod(method, args, PYTHON_3_13 ? 2 : 1, NULL));
}

static int
announce(Transport *self, PyObject *protocol)
{
    if (transport_is_released(self)) {
        return 0;
    }
    PyObject *transport = (PyObject *)self;
    PyObject *method = PyObject_GetAttr(protocol, STR(connection_made));
    int status = method == NULL ? -1 : discard_result(call_function(method, transport));
    if (status < 0 && method != NULL) {
        status = handle_report_failure(self->loop, method, &transport, 1, NULL);
    }
    Py_XDECREF(method);
    return status;
}
TRANSPORT_JOB(announce, "connection_made");

static int
start_reading(Transport *self, PyObject *waiter)
{
    if (transport_update_reading(self) < 0 &&
        transport_fail(self, "Fatal error on transport") < 0) {
        return -1;
    }
    return waiter == NULL ? 0 : future_resolve(waiter, Py_None);
}
TRANSPORT_JOB(start_reading, "connection_made");

/* Two jobs, so that reading starts even while connection_made() runs the loop, or after it has
 * raised an interrupt. A stream that is made for TLS has no protocol yet. */
static int
schedule_start(Transport *self, PyObject *waiter)
{
    PyObject *protocol = Py_NewRef(self->protocol);
    int status = protocol == Py_None ? 0 : transport_schedule(self, &announce_job, protocol);
    Py_DECREF(protocol);
    return status < 0 ? -1 : transport_schedule(self, &start_reading_job, waiter);
}

int
transport_start(Transport *self, PyObject *server, PyObject *waiter)
{
    int status = poller_introduce(self->loop, self->fd, NULL);
    if (status == 0 && null_if_none(server) != NULL) {
        status = tell_server(self, server, STR(_attach));
        self->server = status == 0 ? Py_NewRef(server) : NULL;
    }
    if (status < 0 || schedule_start(self, null_if_none(waiter)) < 0) {
        PyObject *exception = PyErr_GetRaisedException();
        if (self->file != NULL) {
            Py_CLEAR(self->file);
            self->fd = -1;
        }
        transport_release(self);
        return error_restore(exception);
    }
    if (transport_has_socket(self)) { /* asyncio lets others watch a pipe. */
        poller_claim(self->loop, self->fd, (PyObject *)self);
    }
    return 0;
}

int
transport_stop_reading(Transport *self)
{
    self->first_read_turn = NOT_WATCHING;
    return status_of(watch_remove(self->loop, self->fd, SIDE_READ, (PyObject *)self));
}

int
transport_update_reading(Transport *self)
{
    if (self->reading_paused || transport_is_closing(self)) {
        return transport_stop_reading(self);
    }
    self->first_read_turn = Py_MIN(self->first_read_turn, self->loop->stats.turns + 1);
    return watch_set(self->loop, self->fd, SIDE_READ, self->ops->read_job, (PyObject *)self,
                     self->context);
}

int
transport_pause_reading(Transport *self, bool paused)
{
    if (transport_is_closing(self) || self->reading_paused == paused) {
        return 0;
    }
    self->reading_paused = paused;
    if (self->ops->update_reading(self) < 0) {
        return -1;
    }
    return transport_log(self, paused ? "%r pauses reading" : "%r resumes reading");
}

int
transport_watch_writing(Transport *self, bool on)
{
    if (on) {
        return watch_set(self->loop, self->fd, SIDE_WRITE, self->ops->write_job, (PyObject *)self,
                         self->context);
    }
    return status_of(watch_remove(self->loop, self->fd, SIDE_WRITE, (PyObject *)self));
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
static int
close_descriptor(Transport *self)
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

int
transport_release(Transport *self)
{
    if (transport_is_released(self)) {
        return 0;
    }
    transport_advance(self, TRANSPORT_RELEASED);
    self->first_read_turn = NOT_WATCHING;
    poller_unclaim(self->loop, self->fd, (PyObject *)self);
    poller_forget(self->loop, self->fd);
    int status = close_descriptor(self);
    PyObject *exception = status < 0 ? PyErr_GetRaisedException() : NULL;
    self->delivery = DELIVER_BYTES;
    Py_SETREF(self->protocol, Py_NewRef(Py_None));
    Py_CLEAR(self->context);
    PyObject *server = self->server;
    self->server = NULL;
    status = server == NULL ? 0 : tell_server(self, server, STR(_detach));
    Py_XDECREF(server);
    if (status == 0 && self->ops->after_release != NULL) {
        self->ops->after_release(self);
    }
    return error_restore(exception);
}

static int
finish(Transport *self, PyObject *reason)
{
    if (transport_is_released(self)) {
        return 0;
    }
    int status = 0;
    if (self->delivery == DELIVER_TO_TLS) {
        status = ((Transport *)self->protocol)->ops->note_lost(self->protocol, reason);
    } else if (self->protocol != Py_None) {
        status = discard_result(
            transport_call(self, STR(connection_lost), reason == NULL ? Py_None : reason));
    }
    PyObject *exception = status < 0 ? PyErr_GetRaisedException() : NULL;
    transport_release(self);
    return error_restore(exception);
}
TRANSPORT_JOB(finish, "connection_lost");

int
transport_schedule_loss(Transport *self, PyObject *reason)
{
    if (transport_schedule(self, &finish_job, reason) < 0) {
        return -1;
    }
    transport_advance(self, TRANSPORT_LOST);
    return 0;
}

static int
begin_closing(Transport *self)
{
    transport_advance(self, TRANSPORT_CLOSING);
    poller_unclaim(self->loop, self->fd, (PyObject *)self);
    return transport_stop_reading(self);
}

int
transport_close(Transport *self)
{
    if (batch_send_held(self) < 0) {
        return -1;
    }
    if (transport_is_closing(self)) {
        return 0;
    }
    if (begin_closing(self) < 0) {
        return -1;
    }
    return self->ops->buffer_size(self) > 0 ? 0 : transport_abort(self, NULL);
}

int
transport_abort(Transport *self, PyObject *exception)
{
    if (transport_is_lost(self)) {
        return 0;
    }
    self->ops->discard_buffer(self);
    if (begin_closing(self) < 0 || transport_watch_writing(self, false) < 0) {
        return -1;
    }
    return transport_schedule_loss(self, exception);
}

int
transport_note_drained(Transport *self)
{
    if (transport_watch_writing(self, false) < 0) {
        return -1;
    }
    if (!transport_is_closing(self) || transport_is_lost(self)) {
        return 0;
    }
    transport_advance(self, TRANSPORT_LOST);
    return finish(self, NULL);
}

int
transport_report(Transport *self, const char *message, PyObject *exception)
{
    PyObject *protocol = Py_NewRef(self->protocol);
    PyObject *context = Py_BuildValue("{sssOsOsO}", "message", message, "exception", exception,
                                      "transport", self, "protocol", protocol);
    Py_DECREF(protocol);
    if (context == NULL) {
        return -1;
    }
    PyObject *outer = except_begin(exception);
    int status =
        discard_result(call_method(STR(call_exception_handler), (PyObject *)self->loop, context));
    except_end(outer);
    Py_DECREF(context);
    return status;
}

static int
log_failure(Transport *self, const char *message, PyObject *exception)
{
    PyObject *debug = PyObject_GetAttrString(state.logger, "debug");
    PyObject *args = debug == NULL ? NULL : Py_BuildValue("sOs", "%r: %s", self, message);
    PyObject *keywords = args == NULL ? NULL : Py_BuildValue("{sO}", "exc_info", exception);
    int status = keywords == NULL ? -1 : discard_result(PyObject_Call(debug, args, keywords));
    Py_XDECREF(keywords);
    Py_XDECREF(args);
    Py_XDECREF(debug);
    return status;
}

int
transport_send_held_and_abort(Transport *self, PyObject *exception)
{
    PyObject *interrupt = batch_send_held(self) < 0 ? PyErr_GetRaisedException() : NULL;
    self->ops->abort(self, exception);
    return error_restore(interrupt);
}

static int
fail(Transport *self, const char *message, bool is_expected)
{
    if (error_leaves_loop()) {
        return -1;
    }
    PyObject *exception = PyErr_GetRaisedException();
    int status = 0;
    PyObject *outer = except_begin(exception);
    if (!is_expected) {
        status = transport_report(self, message, exception);
    } else if (self->loop->debug) {
        status = log_failure(self, message, exception);
    }
    except_end(outer);
    PyObject *report_failure = status < 0 ? PyErr_GetRaisedException() : NULL;
    transport_send_held_and_abort(self, exception);
    Py_DECREF(exception);
    return error_restore(report_failure);
}

int
transport_fail(Transport *self, const char *message)
{
    return fail(self, message, PyErr_ExceptionMatches(PyExc_OSError));
}

int
transport_fail_aloud(Transport *self, const char *message)
{
    return fail(self, message, false);
}

int
transport_drop_write(Transport *self, const char *warning)
{
    if (self->dropped_writes < QUIETLY_DROPPED_WRITES) {
        self->dropped_writes++;
        return 0;
    }
    return discard_result(PyObject_CallMethod(state.logger, "warning", "s", warning));
}

int
transport_log_at(Transport *self, const char *level, const char *format)
{
    if (likely(!self->loop->debug)) {
        return 0;
    }
    return discard_result(PyObject_CallMethod(state.logger, level, "sO", format, self));
}
