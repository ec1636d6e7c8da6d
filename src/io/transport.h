/* What all transports share: a protocol, a descriptor, and the way from open to lost.
 *
 * The caller holds a reference to the transport and its critical section. Any function that can
 * fail may have run Python code, so the caller looks at the transport's state afresh. */
#pragma once

#include "io/write_queue.h"
#include "loop/loop.h"

#include <fcntl.h>

typedef struct Transport Transport;

typedef struct {
    const Job *read_job;
    const Job *write_job;
    Py_ssize_t high_water;   /* the default */
    bool resumes_when_empty; /* and not at the low-water mark */
    /* write() and writelines(), after their arguments are read. */
    int (*write)(Transport *self, const Part *parts, size_t count, const char *method);
    size_t (*buffer_size)(Transport *self);
    void (*discard_buffer)(Transport *self);
    int (*update_reading)(Transport *self); /* after `reading_paused` has changed */
    int (*close)(Transport *self);
    int (*abort)(Transport *self, PyObject *exception);
    int (*find_extra)(Transport *self, PyObject *name, PyObject **value);
    int (*after_release)(Transport *self); /* may be NULL */
    /* For a layer that is another transport's protocol. These take its critical section. */
    int (*receive)(PyObject *self, const char *data, size_t size);
    int (*note_eof)(PyObject *self);
    int (*note_lost)(PyObject *self, PyObject *reason);
} TransportOps;

typedef enum {
    DELIVER_BYTES,       /* data_received() */
    DELIVER_INTO_BUFFER, /* get_buffer() and buffer_updated() */
    DELIVER_TO_TLS,      /* `protocol` is the TLS transport above this one */
} Delivery;

/* A transport moves down this list, and may skip steps. See also `_closing` in transport_type.c. */
typedef enum {
    TRANSPORT_OPEN,
    /* After close() or the peer's end of file. It reads no more, but sends what is buffered. */
    TRANSPORT_CLOSING,
    /* After abort(), an error, or the last byte. connection_lost() is on its way, or running. */
    TRANSPORT_LOST,
    /* That has returned. The descriptor is closed, and the protocol dropped. */
    TRANSPORT_RELEASED,
} TransportStage;

/* The slots of asyncio's bases, and two that a later release may add. */
enum { TRANSPORT_BASE_SLOTS = 5 + 2, DEFAULT_HIGH_WATER = 64 * 1024 };

struct Transport {
    PyObject_HEAD
    PyObject *base_slots[TRANSPORT_BASE_SLOTS];
    const TransportOps *ops;
    Loop *loop;
    PyObject *protocol; /* None once released */
    PyObject *context;  /* of its callbacks */
    PyObject *server;   /* that accepted it, or NULL */
    PyObject *file;     /* the socket or pipe; for an accepted connection, NULL until asked for */
    PyObject *extra;    /* for get_extra_info(), besides these two; NULL until needed */
    PyObject *sockname, *peername;
    PyObject *dict, *weak_references;
    WriteQueue held; /* see batch.h */
    Py_ssize_t high_water, low_water;
    Py_ssize_t max_size;      /* of one read; the program may set it to anything */
    uint64_t first_read_turn; /* of its current watch for reading; or NOT_WATCHING */
    uint32_t last_read_size;
    int fd;          /* -1 for TLS, which has none of its own */
    uint16_t family; /* AF_UNSPEC if it is no socket */
    uint16_t ip_protocol;
    uint8_t stage;    /* a TransportStage */
    uint8_t delivery; /* a Delivery */
    uint8_t dropped_writes;
    bool is_inside_read;
    bool may_hold_writes; /* on a batching loop */
    bool reading_paused;  /* by the protocol */
    bool writing_paused;  /* the protocol is waiting for resume_writing() */
};

#define NOT_WATCHING UINT64_MAX

static inline void
transport_advance(Transport *self, TransportStage stage)
{
    shared_store(self->stage, (uint8_t)Py_MAX(self->stage, stage));
}

/* Each of these is true from that stage on. */

static inline bool
transport_is_closing(const Transport *self)
{
    return shared_load(self->stage) >= TRANSPORT_CLOSING;
}

static inline bool
transport_is_lost(const Transport *self)
{
    return shared_load(self->stage) >= TRANSPORT_LOST;
}

static inline bool
transport_is_released(const Transport *self)
{
    return shared_load(self->stage) == TRANSPORT_RELEASED;
}

static inline bool
transport_has_socket(const Transport *self)
{
    return self->family != AF_UNSPEC;
}

/* Whether the socket's own methods must be called, in place of that path's system calls. */
static inline bool
transport_socket_is_patched(const Transport *self, FastPaths path)
{
    return patched(path) ||
           (self->file != NULL && !Py_IS_TYPE(self->file, (PyTypeObject *)state.socket));
}

/* Whether sys.addaudithook() has been called. Then a call that is audited goes through Python. */
bool audit_hooks_exist(void);

static inline bool
descriptor_blocks(int fd)
{
    return (fcntl(fd, F_GETFL) & O_NONBLOCK) == 0;
}

static inline bool
errno_means_wait(void)
{
    return errno == EAGAIN || errno == EINTR;
}

/* After a system call has failed: 0 if it is to be tried again later, or -1 with its OSError. */
int raise_errno_unless_would_block(void);

/* The same after a call through Python: whether its exception meant that, and has been cleared. */
bool forgive_would_block(void);

/* Define `function##_job`, which runs `function(transport, arg)` in the critical section. */
#define TRANSPORT_JOB(function, protocol_method)                                                   \
    static int run_##function(Loop *loop, PyObject *target, PyObject *arg)                         \
    {                                                                                              \
        int status;                                                                                \
        WITH_OBJECT_LOCKED(target, status = function((void *)target, arg));                        \
        return status;                                                                             \
    }                                                                                              \
    static const Job function##_job = {run_##function, JOB_TRANSPORT, protocol_method, false}

/* Not if reading has stopped since the job was queued, even if it has resumed, nor if the program
 * has removed the reader: asyncio would have cancelled its handle. Nor does a protocol that runs
 * the loop from a read get more until it has returned. */
static inline bool
transport_may_read(Transport *self)
{
    return self->loop->stats.turns >= self->first_read_turn && !self->is_inside_read &&
           poller_job(self->loop, self->fd, SIDE_READ) == self->ops->read_job;
}

/* Define `function##_guarded_job`, which runs `function(transport)` when it may read. */
#define TRANSPORT_READ_JOB(function, protocol_method)                                              \
    static int function##_guarded(Transport *self, PyObject *unused)                               \
    {                                                                                              \
        if (!transport_may_read(self)) {                                                           \
            return 0;                                                                              \
        }                                                                                          \
        self->is_inside_read = true;                                                               \
        int status = function((void *)self);                                                       \
        self->is_inside_read = false;                                                              \
        return status;                                                                             \
    }                                                                                              \
    TRANSPORT_JOB(function##_guarded, protocol_method)

/* A transport with no descriptor yet. `context` may be NULL or None for a copy of the current. */
Transport *transport_new(PyTypeObject *type, const TransportOps *ops, Loop *loop,
                         PyObject *protocol, PyObject *context);

/* Take over a Python socket. `extra` may be None. */
int transport_adopt_socket(Transport *self, PyObject *socket, PyObject *extra);

/* Register the descriptor and join `server`. In the next turn, call connection_made(), start
 * reading and complete `waiter`. Those two may be NULL or None. On failure the caller still owns
 * `file`, if there is one. If the server has closed, so does the transport, unannounced. */
int transport_start(Transport *self, PyObject *server, PyObject *waiter);

int transport_set_protocol(Transport *self, PyObject *protocol);

/* The number of a Python socket, or -1 if it is closed. Runs no Python code. */
int socket_descriptor(PyObject *socket);

/* For system calls: -1 if the program has closed the socket object behind our back,
 * since the number may by now be another connection's. */
static inline int
transport_descriptor(Transport *self)
{
    if (self->file == NULL || !transport_has_socket(self)) {
        return transport_is_released(self) ? -1 : self->fd;
    }
    return socket_descriptor(self->file);
}

/* Close the descriptor, and with it the socket or pipe object. */
int transport_close_descriptor(Transport *self);

/* The Python socket, created on first use. */
PyObject *transport_socket(Transport *self);

/* Call a method of that, with a tuple of `arguments`, which is stolen and may be NULL. */
PyObject *transport_call_socket(Transport *self, const char *method, PyObject *arguments);

/* `protocol.method()` or `protocol.method(arg)`, keeping the protocol alive. */
static inline PyObject *
transport_call(Transport *self, PyObject *method, PyObject *arg)
{
    PyObject *args[] = {Py_NewRef(self->protocol), arg};
    PyObject *result = PyObject_VectorcallMethod(method, args, arg == NULL ? 1 : 2, NULL);
    Py_DECREF(args[0]);
    return result;
}

/* Queue a job in the transport's context. */
int transport_schedule(Transport *self, const Job *job, PyObject *arg);

int transport_pause_reading(Transport *self, bool paused);

/* Operations for transports that have a descriptor. */
int transport_update_reading(Transport *self);
int transport_stop_reading(Transport *self);
int transport_watch_writing(Transport *self, bool on);
int transport_close(Transport *self);
int transport_abort(Transport *self, PyObject *exception);

/* The `abort` operation, after the writes that any other loop would have sent by now. */
int transport_send_held_and_abort(Transport *self, PyObject *exception);

/* The buffer has just emptied: stop watching, and finish a close() that was waiting for that. */
int transport_note_drained(Transport *self);

/* In the next turn, call connection_lost() with `reason`, which may be NULL, and then release. */
int transport_schedule_loss(Transport *self, PyObject *reason);

/* Close the descriptor, drop the protocol and leave the server. */
int transport_release(Transport *self);

/* Pass a message and an exception to the loop's exception handler, as from an `except` block. */
int transport_report(Transport *self, const char *message, PyObject *exception);

/* Abort the transport with the raised exception, and report it if asyncio would.
 * Returns -1 only for an exception that leaves the loop, or for a new one. */
int transport_fail(Transport *self, const char *message);

/* Count a write that comes too late; after a few, log `warning` each time. */
int transport_drop_write(Transport *self, const char *warning);

/* In debug mode, log `format` with the transport as its argument. */
int transport_log_at(Transport *self, const char *level, const char *format);

static inline int
transport_log(Transport *self, const char *format)
{
    return transport_log_at(self, "debug", format);
}
