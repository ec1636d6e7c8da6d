/* One TLS session, driven through the ssl.SSLObject that the user's context made.
 *
 * Encrypted bytes come and go through `buffers`. Any function that can fail may run Python code. */
#pragma once

#include "io/tls/openssl.h"

/* A session starts on the two MemoryBIOs that it was made with. Once it is open, OpenSSL is
 * attached to `buffers` if it can be, and the BIOs go. */
typedef struct {
    PyObject *ssl_object;
    PyObject *inner; /* the C object inside it; NULL if it is no ssl.SSLObject */
    PyObject *incoming, *outgoing;
    OpenSsl openssl;
    TlsBuffers buffers;
    bool may_attach;
    bool is_patched;         /* the ssl object's read() and write() must be called */
    bool may_hold_plaintext; /* the last read filled its buffer, or there has been none */
    bool is_busy;            /* in a call that lets other code run, which must keep off it */
} TlsSession;

enum { RECORD_SIZE = 16 * 1024 };

/* Besides a count or -1: more input is needed first. */
enum { TLS_AGAIN = OPENSSL_AGAIN };

int tls_session_init_module(void);

void tls_session_init(TlsSession *session, PyObject *ssl_object, PyObject *inner,
                      PyObject *incoming, PyObject *outgoing);
void tls_session_clear(TlsSession *session);
int tls_session_traverse(TlsSession *session, visitproc visit, void *arg);

/* do_handshake() or unwrap(): 0 once complete. */
int tls_session_advance(TlsSession *session, PyObject *method);

/* Whether the raised exception is an ssl.SSLError. */
bool tls_session_raised_ssl_error(void);

/* Call this before a run of reads or writes. */
int tls_session_choose_path(TlsSession *session);

/* At most one record. Returns 0 once the peer has ended the session. */
Py_ssize_t tls_session_read(TlsSession *session, char *buffer, size_t size);

Py_ssize_t tls_session_write(TlsSession *session, const char *data, size_t size);
