/* The inside of the TLS transport, shared by its files. The rules of io/transport.h apply. */
#pragma once

#include "io/tls/session.h"
#include "io/transport.h"

typedef enum { NOT_STARTED, HANDSHAKING, OPEN, SHUTTING_DOWN, FINISHED } Phase;

typedef struct {
    Transport base;
    Transport *below; /* NULL once its connection is lost */
    TlsSession session;
    WriteQueue backlog; /* plain text that waits for the peer, during a renegotiation */
    PyObject *waiter;   /* for the handshake; may be NULL */
    PyObject *timer;
    PyObject *handshake_timeout, *shutdown_timeout;
    Py_ssize_t read_high_water, read_low_water;
    size_t unsent_at_timer; /* when the shutdown timer was set */
    size_t counted;         /* of the buffer below: see tls_buffer_size() */
    Phase phase;
    bool below_is_full;
    bool announces; /* with connection_made(); start_tls() does not */
    bool was_open;
    bool paused_below;
    bool told_of_eof;
    bool peer_eof;
} Tls;

/* Evaluate `call`, which names `below`, in that transport's critical section. */
#define CALL_BELOW(self, status, call)                                                             \
    do {                                                                                           \
        Transport *below = (Transport *)Py_XNewRef((self)->below);                                 \
        (status) = 0;                                                                              \
        if (below != NULL) {                                                                       \
            WITH_OBJECT_LOCKED(below, (status) = (call));                                          \
            Py_DECREF(below);                                                                      \
        }                                                                                          \
    } while (0)

/* output.c */

/* The `write` operation. */
int tls_write(Transport *transport, const Part *parts, size_t count, const char *method);

/* The `buffer_size` operation. */
size_t tls_buffer_size(Transport *transport);

/* All that has yet to reach the kernel, through every layer. */
size_t tls_unsent_size(Tls *self);

/* Encrypt the backlog if the session allows, and pass all that is encrypted to `below`. */
int tls_flush(Tls *self);

/* tls.c */

int tls_close(Transport *transport);
int tls_abort(Transport *transport, PyObject *exception);
int tls_update_reading(Transport *transport);

/* While the protocol has paused reading, input piles up here. Pause `below` at the limit. */
int tls_limit_input(Tls *self);

/* Go on top of `below`, and begin the handshake in the next turn. */
int tls_start(Tls *self, Transport *below);

/* The handshake or the shutdown has had its time. */
int tls_time_out(Tls *self);
