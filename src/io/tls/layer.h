/* The inside of the TLS transport, shared by its files. The rules of io/transport.h apply. */
#pragma once

#include "io/tls/session.h"
#include "io/transport.h"

/* A connection moves down this list. A failure or an abort skips to the end. */
typedef enum {
    TLS_NOT_STARTED,
    TLS_HANDSHAKING,
    TLS_OPEN,
    TLS_LAST_READ,     /* close() delivers what has already arrived */
    TLS_SHUTTING_DOWN, /* until the peer answers our close_notify */
    TLS_FINISHED,      /* the transport below is ending, or has ended */
} TlsPhase;

typedef struct {
    Transport base;
    Transport *below; /* NULL once its connection is lost */
    TlsSession session;
    WriteQueue backlog; /* plain text that waits for the peer, during a renegotiation */
    PyObject *waiter;   /* for the handshake; may be NULL */
    PyObject *timing;   /* a Timing of aioev/_loop/tls.py, which has the timeouts */
    Py_ssize_t read_high_water, read_low_water;
    size_t counted; /* of the buffer below: see tls_buffer_size() */
    TlsPhase phase;
    bool below_is_full;
    bool announces; /* with connection_made(); start_tls() does not */
    bool was_open;
    bool paused_below;
    bool told_of_eof;
    bool peer_eof;    /* from the transport below */
    bool drops_input; /* see shutdown.c for these two */
    bool lingers;
    bool closed_again;
} Tls;

/* The report of an exception that asyncio's TLS lets through to the socket's transport. */
#define FAILED_BELOW "Fatal error: protocol.buffer_updated() call failed."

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

/* tls.c: from one phase to the next */

/* Go on top of `below`, and begin the handshake in the next turn. */
int tls_start(Tls *self, Transport *below);

/* Do all that the input and the phase allow: now, or in the next turn. */
int tls_make_progress(Tls *self);
int tls_schedule_progress(Tls *self);

/* `self.timing.method(self)` */
int tls_tell_timing(Tls *self, PyObject *method);

/* transport_fail(), after closing and sending any alert that OpenSSL has written for the peer. */
int tls_fail(Tls *self, const char *message);

int tls_abort(Transport *transport, PyObject *exception);
int tls_note_lost(PyObject *tls, PyObject *reason);

/* handshake.c */

int tls_begin_handshake(Tls *self);
int tls_shake_hands(Tls *self);

/* `exception` is NULL for success. */
int tls_wake_waiter(Tls *self, PyObject *exception);

/* input.c */

int tls_receive(PyObject *tls, const char *data, size_t size);
int tls_note_eof(PyObject *tls);
int tls_update_reading(Transport *transport);

/* Make one call to the protocol with the records that have arrived, and notice their end. */
int tls_read(Tls *self);

/* Call eof_received(), once. */
int tls_tell_of_eof(Tls *self);

/* While the protocol has paused reading, input piles up here. Pause `below` at the limit. */
int tls_limit_input(Tls *self);

/* output.c */

int tls_write(Transport *transport, const Part *parts, size_t count, const char *method);
size_t tls_buffer_size(Transport *transport);

/* All that has yet to leave for the peer: in every layer, and in the kernel. */
size_t tls_unsent_size(Tls *self);

/* Pass all that is encrypted to `below`. */
int tls_send_output(Tls *self);

/* The same, after encrypting the backlog if the session allows. */
int tls_flush(Tls *self);

/* shutdown.c */

int tls_close(Transport *transport);

/* asyncio's transport lets go of its session and context at a second close(). This one does so
 * once the transport below is gone too. */
int tls_release_session(Tls *self);

/* Leave TLS_OPEN for `phase`. */
int tls_begin_shutdown(Tls *self, TlsPhase phase);
int tls_shut_down(Tls *self);

/* Give the peer, or the protocol, a moment more. Then the timing calls `_stop_waiting()`. */
int tls_linger(Tls *self);
