#include "io/pipe.h"

#include "io/deliver.h"
#include "io/flow.h"
#include "io/stream.h"
#include "io/transport_type.h"
#include "io/writing.h"
#include "support/calls.h"

#include <fcntl.h>
#include <sys/stat.h>

static PyTypeObject *ReadPipeType, *WritePipeType;
static TransportOps read_pipe_ops, write_pipe_ops;

static int
tell_of_eof(Transport *self, PyObject *unused)
{
    return self->released ? 0 : status_of(deliver_eof(self));
}
TRANSPORT_JOB(tell_of_eof, "eof_received");

/* As in asyncio, an exception from data_received() is reported and the pipe stays open. */
static int
read_ready(Transport *self, PyObject *unused)
{
    if (!self->is_watching) {
        return 0;
    }
    char *buffer = loop_scratch(self->loop, SCRATCH_RECEIVED);
    ssize_t size = buffer == NULL ? -1 : read(self->fd, buffer, self->read_size);
    if (size > 0) {
        self->loop->stats.bytes_read += (uint64_t)size;
        int status = deliver_bytes(self, buffer, (size_t)size);
        if (status == 0 || !PyErr_ExceptionMatches(PyExc_MemoryError)) { /* which lost the bytes */
            return status;
        }
    } else if (size == 0) {
        return transport_schedule(self, &tell_of_eof_job, NULL) < 0 ? -1 : transport_close(self);
    } else if (buffer != NULL) {
        if (errno_means_wait()) {
            return 0;
        }
        PyErr_SetFromErrno(PyExc_OSError);
    }
    return transport_fail(self, "Fatal read error on pipe transport");
}
TRANSPORT_JOB(read_ready, "data_received");

/* A writing end turns readable when the reader has left. */
static int
reader_left(Transport *self, PyObject *unused)
{
    if (!self->is_watching || self->ops->buffer_size(self) == 0) {
        return self->is_watching ? transport_abort(self, NULL) : 0;
    }
    PyErr_SetNone(PyExc_BrokenPipeError);
    return transport_fail(self, "Fatal write error on pipe transport");
}
TRANSPORT_JOB(reader_left, "connection_lost");

static int
pipe_write(Transport *self, const Part *parts, size_t count, const char *method)
{
    if (self->closing && parts_size(parts, count) > 0) {
        return transport_drop_write(
            self, "pipe closed by peer or os.write(pipe, data) raised exception.");
    }
    return stream_ops.write(self, parts, count, method);
}

static int
adopt_pipe(Transport *self, PyObject *pipe, int fd)
{
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0) {
        PyErr_SetFromErrno(PyExc_OSError);
        return -1;
    }
    self->extra = Py_BuildValue("{OO}", STR(pipe), pipe);
    if (self->extra == NULL) {
        return -1;
    }
    self->file = Py_NewRef(pipe);
    self->fd = fd;
    return 0;
}

/* None for terminals and other devices, which keep asyncio's transports, and for what it refuses.
 */
static PyObject *
Loop_open_pipe(PyObject *loop, PyObject *args)
{
    PyObject *pipe, *protocol, *waiter;
    int writes;
    if (!PyArg_ParseTuple(args, "OpOO", &pipe, &writes, &protocol, &waiter)) {
        return NULL;
    }
    int fd = PyObject_AsFileDescriptor(pipe);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) < 0 || !(S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode))) {
        return none_or_error(status_of(fd));
    }
    Transport *self =
        transport_new(writes ? WritePipeType : ReadPipeType,
                      writes ? &write_pipe_ops : &read_pipe_ops, (Loop *)loop, protocol, NULL);
    if (self != NULL &&
        (adopt_pipe(self, pipe, fd) < 0 || transport_start(self, NULL, waiter) < 0)) {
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
    read_pipe_ops.read_job = &read_ready_job;
    write_pipe_ops.read_job = &reader_left_job;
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
        .methods = {flow_methods, writing_methods, write_pipe_methods},
    });
    return WritePipeType == NULL ? -1 : 0;
}
