/* Calling the OpenSSL inside Python's ssl module directly, for the records of an open session.
 *
 * That saves two copies and a release of the GIL for each record. The session is still the one that
 * the user's SSLContext made, and the handshake still goes through ssl's own methods. No second
 * OpenSSL is linked: the functions are looked up in the library that `_ssl` has loaded. */
#pragma once

#include "io/tls/buffers.h"

typedef struct {
    PyObject *socket;  /* an _ssl._SSLSocket, which the caller keeps alive; NULL unless attached */
    PyObject *context; /* that it had then; only to compare */
    void *bio;
} OpenSsl;

enum { OPENSSL_AGAIN = -2, OPENSSL_DECLINED = -3 };

int openssl_init(void);

/* Make the session of `socket` use `buffers`. Returns 1, or -1; or 0 where that cannot be done, as
 * with an OpenSSL that is linked statically, or a context that has callbacks for each record. */
int openssl_attach(OpenSsl *session, PyObject *socket, TlsBuffers *buffers);

/* The program may keep the ssl object after the buffers are gone. */
void openssl_detach(OpenSsl *session);

/* A count, OPENSSL_AGAIN or -1. A read gives 0 at the peer's close_notify. After OPENSSL_DECLINED,
 * make the call through `socket`, which also knows what to make of OpenSSL's errors. */
Py_ssize_t openssl_read(OpenSsl *session, char *buffer, size_t size);
Py_ssize_t openssl_write(OpenSsl *session, const char *data, size_t size);
