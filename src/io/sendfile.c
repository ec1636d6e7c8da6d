#include "io/sendfile.h"

#include "io/stream.h"

#include <sys/stat.h>

enum { LARGEST_BLOCK = 1 << 30 };

/* Returns how much was sent, or -1 with errno set. Only a regular file's size tells where it ends,
 * so any other is refused, as is one that claims to be empty, like those of /proc. */
static ssize_t
send_block(int socket, int file, off_t position, size_t wanted, bool *is_finished)
{
    struct stat facts;
    if (fstat(file, &facts) < 0) {
        return -1;
    }
    if (!S_ISREG(facts.st_mode) || facts.st_size == 0) {
        errno = EINVAL;
        return -1;
    }
    size_t size = wanted == 0 ? LARGEST_BLOCK : Py_MIN(wanted, LARGEST_BLOCK);
    ssize_t sent = platform_send_file(socket, file, position, size);
    if (sent < 0 && !errno_means_wait()) {
        return -1;
    }
    position += Py_MAX(sent, 0);
    *is_finished = sent == 0 || (sent > 0 && ((size_t)sent == wanted || position == facts.st_size));
    lseek(file, position, SEEK_SET);
    return Py_MAX(sent, 0);
}

/* Returns the socket's descriptor if nothing must go before the file, and otherwise -1, which
 * fails. */
static int
take_turn(Stream *stream, bool is_lent)
{
    Transport *transport = &stream->base;
    if (stream->queue.size > 0 || transport->held.size > 0 ||
        (stream->drained != NULL && !is_lent)) {
        return -1;
    }
    /* asyncio pauses reading until sendfile() returns, which cancels a read that is queued. */
    transport->first_read_turn =
        Py_MAX(transport->first_read_turn, transport->loop->stats.turns + 1);
    return transport_descriptor(transport);
}

/* (stream, whether it has lent its socket, file's descriptor, position, bytes wanted or 0 for all)
 * -> (bytes sent, is finished) */
static PyObject *
Loop_attempt_sendfile(Loop *self, PyObject *args)
{
    PyObject *stream;
    int is_lent, file, socket;
    long long position;
    Py_ssize_t wanted;
    if (!PyArg_ParseTuple(args, "O!piLn", StreamType, &stream, &is_lent, &file, &position,
                          &wanted)) {
        return NULL;
    }
    WITH_OBJECT_LOCKED(stream, socket = take_turn((Stream *)stream, is_lent));
    bool is_finished;
    PyThreadState *thread = PyEval_SaveThread(); /* The disk may be slow. */
    ssize_t sent = send_block(socket, file, position, (size_t)wanted, &is_finished);
    PyEval_RestoreThread(thread);
    if (sent < 0) {
        return PyErr_SetFromErrno(PyExc_OSError);
    }
    shared_add(self->stats.bytes_written, (uint64_t)sent);
    return Py_BuildValue("nO", sent, is_finished ? Py_True : Py_False);
}

PyMethodDef sendfile_loop_methods[] = {
    {"_attempt_sendfile", AS_METHOD(Loop_attempt_sendfile), METH_VARARGS, NULL},
    {0},
};
