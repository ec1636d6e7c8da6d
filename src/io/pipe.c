#include "io/pipe.h"

#include "io/deliver.h"
#include "io/flow.h"
#include "io/stream.h"
#include "io/transfer.h"
#include "io/transport_type.h"
#include "io/write_methods.h"
#include "support/calls.h"

static PyTypeObject *ReadPipeType, *WritePipeType;
static TransportOps read_pipe_ops, write_pipe_ops;

static int
tell_of_eof(Transport *self, PyObject *unused)
{
    return transport_is_released(self) ? 0 : status_of(deliver_eof(self));
}
TRANSPORT_JOB(tell_of_eof, "eof_received");

static int
log_peer_left(Transport *self)
{
    return transport_log_at(self, "info", "%r was closed by peer");
}

static int
read_ready(Transport *self)
{
    ReadOutcome outcome = transfer_receive(self);
    if (likely(outcome == READ_DONE)) {
        return 0;
    }
    if (outcome == READ_EOF) {
        bool failed =
            log_peer_left(self) < 0 || transport_schedule(self, &tell_of_eof_job, NULL) < 0;
        return failed ? -1 : transport_close(self);
    }
    /* As in asyncio, the loop reports the protocol's exception and the pipe stays open. Not so if
     * memory ran out, since bytes may then be missing. */
    if (outcome == DATA_RECEIVED_FAILED && !PyErr_ExceptionMatches(PyExc_MemoryError)) {
        return -1;
    }
    return transport_fail(self, "Fatal read error on pipe transport");
}
TRANSPORT_READ_JOB(read_ready, "data_received");

/* On Linux, a writing end turns readable when its reader has left. Not so a named pipe's on macOS
 * (python/cpython#145030). */
static int
reader_left(Transport *self)
{
    if (log_peer_left(self) < 0) {
        return -1;
    }
    if (self->ops->buffer_size(self) == 0) {
        return transport_abort(self, NULL);
    }
    PyObject *error = PyObject_CallNoArgs(PyExc_BrokenPipeError);
    int status = error == NULL ? -1 : transport_abort(self, error);
    Py_XDECREF(error);
    return status;
}
TRANSPORT_READ_JOB(reader_left, "connection_lost");

static int
pipe_write(Transport *self, const Part *parts, size_t count, const char *method)
{
    if (transport_is_closing(self) && parts_size(parts, count) > 0) {
        return transport_drop_write(
            self, "pipe closed by peer or os.write(pipe, data) raised exception.");
    }
    return stream_ops.write(self, parts, count, method);
}

static PyObject *
Loop_open_pipe(PyObject *loop, PyObject *args)
{
    PyObject *pipe, *protocol, *waiter, *extra;
    int fd, writes;
    if (!PyArg_ParseTuple(args, "OipOOO!", &pipe, &fd, &writes, &protocol, &waiter, &PyDict_Type,
                          &extra)) {
        return NULL;
    }
    Transport *self =
        transport_new(writes ? WritePipeType : ReadPipeType,
                      writes ? &write_pipe_ops : &read_pipe_ops, (Loop *)loop, protocol, NULL);
    if (self == NULL) {
        return NULL;
    }
    self->extra = Py_NewRef(extra);
    self->file = Py_NewRef(pipe);
    self->fd = fd;
    if (transport_start(self, NULL, waiter) < 0) {
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

PyMethodDef pipe_loop_methods[] = {
    {"_open_pipe", Loop_open_pipe, METH_VARARGS, NULL},
    {0},
};

static PyObject *
WritePipe_write_eof(Transport *self, PyObject *unused)
{
    return none_or_error(transport_close(self));
}
LOCKED_METHOD(WritePipe_write_eof)

static PyMethodDef write_pipe_methods[] = {
    {"write_eof", WritePipe_write_eof_locked, METH_NOARGS, "write_eof($self, /)\n--\n\n"},
    {"can_write_eof", stream_can_write_eof, METH_NOARGS, "can_write_eof($self, /)\n--\n\n"},
    {0},
};

int
pipe_init_types(void)
{
    read_pipe_ops = write_pipe_ops = stream_ops;
    read_pipe_ops.read_job = &read_ready_guarded_job;
    write_pipe_ops.read_job = &reader_left_guarded_job;
    write_pipe_ops.write = pipe_write;
    write_pipe_ops.resumes_when_empty = true; /* As in asyncio; programs exit after drain(). */
    ReadPipeType = transport_create_type(&(TransportKind){
        .name = "aioev._core.ReadPipeTransport",
        .size = sizeof(Stream),
        .bases = state.ReadTransport,
        .methods = {transport_reading_methods},
    });
    if (ReadPipeType == NULL) {
        return -1;
    }
    WritePipeType = transport_create_type(&(TransportKind){
        .name = "aioev._core.WritePipeTransport",
        .size = sizeof(Stream),
        .bases = state.FlowControlMixin,
        .methods = {flow_methods, write_methods, write_pipe_methods},
    });
    return WritePipeType == NULL ? -1 : 0;
}
