#include "io/tls/openssl.h"

#include "support/calls.h"

#include <dlfcn.h>

/* Part of OpenSSL's ABI since 1.1.1, the oldest that Python 3.11 accepts. */
enum {
    BIO_TYPE_SOURCE_SINK = 0x400,
    BIO_CTRL_FLUSH = 11,
    BIO_FLAGS_RETRY_READ = 0x01 | 0x08,
    BIO_FLAGS_ANY_RETRY = 0x0f,
    SSL_ERROR_WANT_READ = 2,
    SSL_ERROR_ZERO_RETURN = 6,
};

#define OPENSSL_FUNCTIONS(X)                                                                       \
    X(void *, BIO_meth_new, (int, const char *))                                                   \
    X(int, BIO_meth_set_read, (void *, int (*)(void *, char *, int)))                              \
    X(int, BIO_meth_set_write, (void *, int (*)(void *, const char *, int)))                       \
    X(int, BIO_meth_set_ctrl, (void *, long (*)(void *, int, long, void *)))                       \
    X(void *, BIO_new, (void *))                                                                   \
    X(void *, BIO_get_data, (void *))                                                              \
    X(void, BIO_set_data, (void *, void *))                                                        \
    X(void, BIO_set_init, (void *, int))                                                           \
    X(void, BIO_set_flags, (void *, int))                                                          \
    X(void, BIO_clear_flags, (void *, int))                                                        \
    X(void, SSL_set_bio, (void *, void *, void *))                                                 \
    X(void *, SSL_get_ex_data, (void *, int))                                                      \
    X(int, SSL_read_ex, (void *, void *, size_t, size_t *))                                        \
    X(int, SSL_write_ex, (void *, const void *, size_t, size_t *))                                 \
    X(int, SSL_get_error, (void *, int))

static struct {
#define X(result, name, parameters) result(*name) parameters; // NOLINT(bugprone-macro-parentheses)
    OPENSSL_FUNCTIONS(X)
#undef X
    void *_Atomic bio_method; /* NULL if the library is out of reach */
    PyObject *socket_type;
} library;

/* The start of CPython's PySSLSocket, the same from 3.11 to 3.15. */
typedef struct {
    PyObject_HEAD
    PyObject *weak_socket;
    void *ssl;
    PyObject *context;
} SslSocket;

static int
bio_read(void *bio, char *target, int size)
{
    TlsBuffers *buffers = library.BIO_get_data(bio);
    size_t taken = buffers == NULL ? 0 : tls_buffers_take_input(buffers, target, (size_t)size);
    library.BIO_clear_flags(bio, BIO_FLAGS_ANY_RETRY);
    if (taken == 0) {
        library.BIO_set_flags(bio, BIO_FLAGS_RETRY_READ);
        return -1;
    }
    return (int)taken;
}

static int
bio_write(void *bio, const char *data, int size)
{
    TlsBuffers *buffers = library.BIO_get_data(bio);
    library.BIO_clear_flags(bio, BIO_FLAGS_ANY_RETRY);
    if (buffers != NULL && !byte_queue_append(&buffers->output, data, (size_t)size)) {
        buffers->output_failed = true;
        return -1;
    }
    return size;
}

static long
bio_control(void *bio, int command, long number, void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

static void
load_functions(const char *module_path)
{
    void *module = dlopen(module_path, RTLD_LAZY | RTLD_NOLOAD);
    bool complete = module != NULL;
#define X(result, name, parameters)                                                                \
    library.name = complete ? dlsym(module, #name) : NULL;                                         \
    complete = library.name != NULL;
    OPENSSL_FUNCTIONS(X)
#undef X
    void *method = complete ? library.BIO_meth_new(BIO_TYPE_SOURCE_SINK, "aioev") : NULL;
    if (method != NULL && library.BIO_meth_set_read(method, bio_read) &&
        library.BIO_meth_set_write(method, bio_write) &&
        library.BIO_meth_set_ctrl(method, bio_control)) {
        library.bio_method = method;
    }
}

int
openssl_init(void)
{
    PyObject *module = import_name("_ssl", NULL);
    library.socket_type = module == NULL ? NULL : PyObject_GetAttrString(module, "_SSLSocket");
    PyObject *path = library.socket_type == NULL ? NULL : PyModule_GetFilenameObject(module);
    PyObject *encoded = path == NULL ? NULL : PyUnicode_EncodeFSDefault(path);
    if (encoded != NULL) {
        load_functions(PyBytes_AS_STRING(encoded));
    } else if (!PyErr_ExceptionMatches(PyExc_MemoryError)) {
        PyErr_Clear(); /* There is no _ssl, or it is built in. */
    }
    Py_XDECREF(encoded);
    Py_XDECREF(path);
    Py_XDECREF(module);
    return PyErr_Occurred() ? -1 : 0;
}

/* Only ssl's own methods raise what these callbacks have raised. */
static int
has_callbacks(PyObject *context)
{
    PyObject *names[] = {STR(_msg_callback), STR(keylog_filename)};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        PyObject *value;
        int found = PyObject_GetOptionalAttr(context, names[i], &value);
        bool is_unset = value == Py_None;
        Py_XDECREF(value);
        if (!is_unset) {
            return found < 0 ? -1 : 1;
        }
    }
    return 0;
}

/* Trust the pointer only if its neighbours are as expected, and it points back. */
static bool
has_known_layout(PyObject *socket, PyObject *context)
{
    SslSocket *fields = (SslSocket *)socket;
    return (size_t)Py_TYPE(socket)->tp_basicsize >= sizeof *fields && fields->weak_socket == NULL &&
           fields->context == context && fields->ssl != NULL &&
           library.SSL_get_ex_data(fields->ssl, 0) == socket;
}

static COLD void
give_up_for_good(void)
{
    library.bio_method = NULL;
    if (PyErr_WarnEx(PyExc_RuntimeWarning,
                     "aioev does not recognise this Python's _ssl module; "
                     "programs run correctly, but TLS is slower",
                     1) < 0) {
        PyErr_WriteUnraisable(NULL); /* It is no fault of this connection. */
    }
}

int
openssl_attach(OpenSsl *session, PyObject *socket, TlsBuffers *buffers)
{
    assert(session->socket == NULL);
    void *method = library.bio_method;
    if (method == NULL || (PyObject *)Py_TYPE(socket) != library.socket_type) {
        return 0;
    }
    PyObject *context;
    int refused = PyObject_GetOptionalAttr(socket, STR(context), &context) < 0 ? -1 : 1;
    if (context != NULL && has_known_layout(socket, context)) {
        refused = has_callbacks(context);
    } else if (refused > 0) {
        give_up_for_good();
    }
    Py_XDECREF(context);
    void *bio = refused == 0 ? library.BIO_new(method) : NULL;
    if (bio == NULL) {
        return status_of(refused);
    }
    library.BIO_set_data(bio, buffers);
    library.BIO_set_init(bio, 1);
    library.SSL_set_bio(((SslSocket *)socket)->ssl, bio, bio); /* which takes our reference */
    *session = (OpenSsl){socket, context, bio};
    return 1;
}

void
openssl_detach(OpenSsl *session)
{
    if (session->socket != NULL) {
        library.BIO_set_data(session->bio, NULL);
        session->socket = NULL;
    }
}

/* NULL unless attached. A context that the program has put in since may have callbacks. */
static inline void *
direct_session(OpenSsl *session)
{
    SslSocket *fields = (SslSocket *)session->socket;
    return likely(fields != NULL && fields->context == session->context) ? fields->ssl : NULL;
}

static inline Py_ssize_t
outcome(void *ssl, int succeeded, size_t count, Py_ssize_t at_end)
{
    if (unlikely(
            PyErr_Occurred())) { /* From 3.15, a failed callback leaves its exception raised. */
        return -1;
    }
    if (likely(succeeded > 0)) {
        return (Py_ssize_t)count;
    }
    int error = library.SSL_get_error(ssl, 0);
    if (error == SSL_ERROR_WANT_READ) {
        return OPENSSL_AGAIN;
    }
    return error == SSL_ERROR_ZERO_RETURN ? at_end : OPENSSL_DECLINED;
}

Py_ssize_t
openssl_read(OpenSsl *session, char *buffer, size_t size)
{
    void *ssl = direct_session(session);
    if (ssl == NULL) {
        return OPENSSL_DECLINED;
    }
    size_t count = 0;
    int succeeded = library.SSL_read_ex(ssl, buffer, size, &count);
    return outcome(ssl, succeeded, count, 0);
}

Py_ssize_t
openssl_write(OpenSsl *session, const char *data, size_t size)
{
    void *ssl = direct_session(session);
    if (ssl == NULL) {
        return OPENSSL_DECLINED;
    }
    size_t count = 0;
    int succeeded = library.SSL_write_ex(ssl, data, size, &count);
    return outcome(ssl, succeeded, count, OPENSSL_DECLINED);
}
