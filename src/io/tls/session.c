#include "io/tls/session.h"

#include "cpython/patched.h"
#include "support/calls.h"

/* A MemoryBIO keeps its greatest size for good, so it gets about one record at a time. */
enum { ENCRYPTED_RECORD_SIZE = RECORD_SIZE + 1024 };

/* All NULL if this Python has no TLS, which it says when asked for it. */
static PyObject *SSLError, *SSLZeroReturnError, *SSLWantReadError, *SSLSyscallError;

int
tls_session_init_module(void)
{
    SSLError = import_name("ssl", "SSLError");
    if (SSLError == NULL && PyErr_ExceptionMatches(PyExc_ImportError)) {
        PyErr_Clear();
        return 0;
    }
    bool found = SSLError != NULL &&
                 (SSLZeroReturnError = import_name("ssl", "SSLZeroReturnError")) != NULL &&
                 (SSLWantReadError = import_name("ssl", "SSLWantReadError")) != NULL &&
                 (SSLSyscallError = import_name("ssl", "SSLSyscallError")) != NULL;
    return found ? openssl_init() : -1;
}

bool
tls_session_raised_ssl_error(void)
{
    return PyErr_ExceptionMatches(SSLError);
}

/* The errors that asyncio takes for a lack of input. */
static bool
means_again(PyObject *exception)
{
    return PyErr_GivenExceptionMatches(exception, SSLWantReadError) ||
           PyErr_GivenExceptionMatches(exception, SSLSyscallError);
}

void
tls_session_init(TlsSession *session, PyObject *ssl_object, PyObject *inner, PyObject *incoming,
                 PyObject *outgoing)
{
    session->ssl_object = Py_NewRef(ssl_object);
    session->inner = Py_XNewRef(inner);
    session->incoming = Py_NewRef(incoming);
    session->outgoing = Py_NewRef(outgoing);
    session->may_attach = session->may_hold_plaintext = session->is_patched = true;
}

void
tls_session_clear(TlsSession *session)
{
    openssl_detach(&session->openssl);
    byte_queue_free(&session->buffers.held_input);
    byte_queue_free(&session->buffers.output);
    Py_CLEAR(session->ssl_object);
    Py_CLEAR(session->inner);
    Py_CLEAR(session->incoming);
    Py_CLEAR(session->outgoing);
}

int
tls_session_traverse(TlsSession *session, visitproc visit, void *arg)
{
    Py_VISIT(session->ssl_object);
    Py_VISIT(session->inner);
    Py_VISIT(session->incoming);
    Py_VISIT(session->outgoing);
    return 0;
}

/* Consume a call's result as a count. Any other object counts as 0. */
static Py_ssize_t
as_outcome(PyObject *result)
{
    if (result == NULL) {
        if (!means_again(PyErr_Occurred())) {
            return -1;
        }
        PyErr_Clear();
        return TLS_AGAIN;
    }
    Py_ssize_t count = PyLong_Check(result) ? PyLong_AsSsize_t(result) : 0;
    Py_DECREF(result);
    return PyErr_Occurred() ? -1 : Py_MAX(count, 0);
}

/* Top up the incoming MemoryBIO. Returns how much it then holds, or -1. */
static Py_ssize_t
fill_incoming(TlsSession *session, size_t wanted)
{
    Py_ssize_t held = as_outcome(PyObject_GetAttr(session->incoming, STR(pending)));
    if (held < 0 || (size_t)held >= wanted) {
        return held < 0 ? -1 : held;
    }
    size_t size = Py_MIN(wanted - (size_t)held, tls_buffers_input_size(&session->buffers));
    if (size == 0) {
        return held;
    }
    PyObject *piece = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (piece == NULL) {
        return -1;
    }
    tls_buffers_take_input(&session->buffers, PyBytes_AS_STRING(piece), size);
    int status = discard_result(call_method(STR(write), session->incoming, piece));
    Py_DECREF(piece);
    return status < 0 ? -1 : held + (Py_ssize_t)size;
}

static int
drain_outgoing(TlsSession *session)
{
    PyObject *bytes = call_method(STR(read), session->outgoing);
    char *data;
    Py_ssize_t size;
    int status = bytes == NULL ? -1 : PyBytes_AsStringAndSize(bytes, &data, &size);
    if (status == 0 && !byte_queue_append(&session->buffers.output, data, (size_t)size)) {
        PyErr_NoMemory();
        status = -1;
    }
    Py_XDECREF(bytes);
    return status;
}

/* `args[0].method(*args[1:])`, with the MemoryBIOs served around it. */
static PyObject *
call_with_memory_bios(TlsSession *session, PyObject *method, PyObject **args, size_t nargs)
{
    while (fill_incoming(session, ENCRYPTED_RECORD_SIZE) >= 0) {
        PyObject *result = PyObject_VectorcallMethod(method, args, nargs, NULL);
        PyObject *exception = PyErr_GetRaisedException();
        if (drain_outgoing(session) < 0) {
            Py_XDECREF(result);
            error_restore(exception);
            break;
        }
        bool can_retry = means_again(exception) && tls_buffers_input_size(&session->buffers) > 0 &&
                         fill_incoming(session, 0) == 0;
        if (!can_retry) {
            error_restore(exception);
            return result;
        }
        Py_DECREF(exception);
    }
    return NULL;
}

static PyObject *
call_with_buffers(TlsSession *session, PyObject *method, PyObject **args, size_t nargs)
{
    assert(!session->is_busy);
    session->is_busy = true;
    PyObject *result = session->incoming == NULL
                           ? PyObject_VectorcallMethod(method, args, nargs, NULL)
                           : call_with_memory_bios(session, method, args, nargs);
    session->is_busy = false;
    if (unlikely(session->buffers.output_failed)) { /* ssl may take that for a reason to wait. */
        Py_XDECREF(result);
        return PyErr_NoMemory();
    }
    return result;
}

int
tls_session_advance(TlsSession *session, PyObject *method)
{
    Py_ssize_t outcome = as_outcome(call_with_buffers(session, method, &session->ssl_object, 1));
    return (int)Py_MIN(outcome, 0);
}

/* The BIOs can go once they are empty, unless wrap_bio() has kept them for the program. */
static int
try_to_attach(TlsSession *session)
{
    if (!is_only_reference(session->incoming) || !is_only_reference(session->outgoing)) {
        return 0;
    }
    Py_ssize_t unread = fill_incoming(session, 0);
    if (unread != 0 || drain_outgoing(session) < 0) {
        return unread > 0 ? 0 : -1;
    }
    session->may_attach = false;
    int attached = openssl_attach(&session->openssl, session->inner, &session->buffers);
    if (attached > 0) {
        Py_CLEAR(session->incoming);
        Py_CLEAR(session->outgoing);
    }
    return status_of(attached);
}

int
tls_session_choose_path(TlsSession *session)
{
    if (unlikely(session->inner == NULL || session->is_busy)) {
        return 0;
    }
    session->is_busy = true;
    int status = patched_on(session->ssl_object, FAST_TLS_RECORDS);
    session->is_patched = status != 0;
    if (unlikely(session->may_attach) && status == 0) {
        status = try_to_attach(session);
    }
    session->is_busy = false;
    return status_of(status);
}

static inline PyObject *
reader_and_writer(TlsSession *session)
{
    return session->is_patched ? session->ssl_object : session->inner;
}

/* Python code gets a bytes object or gives one, never a view of memory that it could keep. */
static Py_ssize_t
read_through_python(TlsSession *session, char *buffer, size_t size)
{
    PyObject *args[] = {reader_and_writer(session), PyLong_FromSize_t(Py_MIN(size, RECORD_SIZE))};
    if (args[1] == NULL) {
        return -1;
    }
    PyObject *record = call_with_buffers(session, STR(read), args, 2);
    Py_DECREF(args[1]);
    if (record == NULL && PyErr_ExceptionMatches(SSLZeroReturnError)) {
        PyErr_Clear(); /* how ssl reports the peer's close_notify after our own */
        return 0;
    }
    if (record == NULL) {
        return as_outcome(NULL);
    }
    char *data;
    Py_ssize_t count = -1;
    if (PyBytes_AsStringAndSize(record, &data, &count) == 0 && (size_t)count > size) {
        PyErr_SetString(PyExc_ValueError, "read() returned more than was asked for");
        count = -1;
    } else if (count > 0) {
        memcpy(buffer, data, (size_t)count);
    }
    Py_DECREF(record);
    return count;
}

Py_ssize_t
tls_session_read(TlsSession *session, char *buffer, size_t size)
{
    /* OpenSSL does not read ahead, so with no input there is no record. Asking costs more. */
    if (!session->is_patched && !session->may_hold_plaintext &&
        tls_buffers_input_size(&session->buffers) == 0) {
        Py_ssize_t held = session->incoming == NULL ? 0 : fill_incoming(session, 0);
        if (held <= 0) {
            return held == 0 ? TLS_AGAIN : -1;
        }
    }
    Py_ssize_t count =
        session->is_patched ? OPENSSL_DECLINED : openssl_read(&session->openssl, buffer, size);
    if (count == OPENSSL_DECLINED) {
        count = read_through_python(session, buffer, size);
    }
    session->may_hold_plaintext = session->is_patched || count == 0 || (size_t)count == size;
    return count;
}

Py_ssize_t
tls_session_write(TlsSession *session, const char *data, size_t size)
{
    Py_ssize_t count =
        session->is_patched ? OPENSSL_DECLINED : openssl_write(&session->openssl, data, size);
    if (likely(count != OPENSSL_DECLINED)) {
        return count;
    }
    size = Py_MIN(size, RECORD_SIZE);
    PyObject *args[] = {reader_and_writer(session),
                        PyBytes_FromStringAndSize(data, (Py_ssize_t)size)};
    if (args[1] == NULL) {
        return -1;
    }
    count = as_outcome(call_with_buffers(session, STR(write), args, 2));
    Py_DECREF(args[1]);
    return count == 0 ? TLS_AGAIN : Py_MIN(count, (Py_ssize_t)size);
}
