/* The TLS transport's way down: from plain text to the transport below. */
#include "io/flow.h"
#include "io/tls/layer.h"
#include "io/tls/tls.h"

enum {
    RECORD_OVERHEAD = 128,
    /* A write goes down whole, for one system call, unless it is more than a socket usually holds.
     * Then pieces of this size save a second copy of it all. */
    OUTPUT_PIECE = 4 * 1024 * 1024,
};

static size_t
recount(Tls *self, Transport *below)
{
    size_t size = below->ops->buffer_size(below);
    if (!self->below_is_full || size <= self->counted + (size_t)below->low_water) {
        self->counted = 0;
        self->below_is_full = size > (size_t)below->high_water;
    }
    return self->counted;
}

/* asyncio counts only what is written while the transport below is over its limit, and forgets it
 * once that has drained. Programs rely on it: drain() returns after one write of any size. */
size_t
tls_buffer_size(Transport *transport)
{
    Tls *self = (Tls *)transport;
    size_t size;
    CALL_BELOW(self, size, recount(self, below));
    return size + self->backlog.size;
}

static size_t
unsent_by_stream(Transport *stream)
{
    return stream->ops->buffer_size(stream) + platform_unsent_size(transport_descriptor(stream));
}

size_t
tls_unsent_size(Tls *self) // NOLINT(misc-no-recursion): once per layer of TLS
{
    size_t size;
    CALL_BELOW(self, size,
               Py_IS_TYPE(below, TlsType) ? tls_unsent_size((Tls *)below)
                                          : unsent_by_stream(below));
    return size + self->backlog.size;
}

int
tls_send_output(Tls *self)
{
    ByteQueue output = self->session.buffers.output;
    if (output.memory == NULL) {
        return 0;
    }
    self->session.buffers.output = (ByteQueue){0};
    assert(output.start == 0);
    Part part = {output.memory, output.end, NULL};
    self->counted += self->below_is_full ? part.size : 0;
    int status;
    CALL_BELOW(self, status,
               transport_is_lost(below) ? 0 : below->ops->write(below, &part, 1, "write"));
    byte_queue_free(&output);
    return status;
}

/* Returns how many of the bytes were encrypted, or -1. */
static Py_ssize_t
encrypt_bytes(Tls *self, const char *data, size_t size)
{
    ByteQueue *output = &self->session.buffers.output;
    size_t done = 0;
    while (done < size && self->phase != TLS_FINISHED) {
        size_t ahead = Py_MIN(size - done, OUTPUT_PIECE), record = Py_MIN(ahead, RECORD_SIZE);
        if (output->capacity - output->end < record + RECORD_OVERHEAD &&
            !byte_queue_reserve(output, ahead + (RECORD_OVERHEAD * (1 + (ahead / RECORD_SIZE))))) {
            PyErr_NoMemory();
            return -1;
        }
        Py_ssize_t count = tls_session_write(&self->session, data + done, record);
        if (count == TLS_AGAIN) {
            break;
        }
        if (count < 0 || (output->end >= OUTPUT_PIECE && tls_send_output(self) < 0)) {
            return -1;
        }
        done += (size_t)count;
    }
    return (Py_ssize_t)done;
}

/* Small parts share a record. Returns how many bytes were encrypted, or -1. */
static Py_ssize_t
encrypt_parts(Tls *self, const Part *parts, size_t count)
{
    char joined[RECORD_SIZE];
    Py_ssize_t total = 0;
    for (size_t next = 0; next < count;) {
        Part part = parts[next++];
        if (next < count && part.size + parts[next].size <= sizeof joined) {
            part.data = memcpy(joined, part.data, part.size);
            for (; next < count && part.size + parts[next].size <= sizeof joined; next++) {
                memcpy(joined + part.size, parts[next].data, parts[next].size);
                part.size += parts[next].size;
            }
        }
        Py_ssize_t done = encrypt_bytes(self, part.data, part.size);
        if (done < 0) {
            return -1;
        }
        total += done;
        if ((size_t)done < part.size) {
            break;
        }
    }
    return total;
}

static int
encrypt_or_queue(Tls *self, const Part *parts, size_t count)
{
    if (self->phase >= TLS_OPEN && tls_session_choose_path(&self->session) < 0) {
        return -1;
    }
    bool must_wait = self->session.is_busy || self->backlog.size > 0 || self->phase < TLS_OPEN;
    Py_ssize_t done = must_wait ? 0 : encrypt_parts(self, parts, count);
    if (done < 0 || self->phase == TLS_FINISHED) {
        return done < 0 ? -1 : 0;
    }
    return write_queue_append(&self->backlog, parts, count, (size_t)done);
}

int
tls_flush(Tls *self)
{
    if (self->session.is_busy) {
        return 0;
    }
    if (likely(self->backlog.size == 0)) {
        return tls_send_output(self);
    }
    WriteQueue backlog = self->backlog;
    self->backlog = (WriteQueue){0};
    int status = encrypt_or_queue(self, backlog.parts + backlog.head, backlog.end - backlog.head);
    write_queue_clear(&backlog);
    return (status < 0 || tls_send_output(self) < 0) ? -1 : flow_note_progress(&self->base);
}

int
tls_write(Transport *transport, const Part *parts, size_t count, const char *method)
{
    Tls *self = (Tls *)transport;
    if (unlikely(self->phase > TLS_OPEN)) {
        return parts_size(parts, count) == 0
                   ? 0
                   : transport_drop_write(transport, "SSL connection is closed");
    }
    if (encrypt_or_queue(self, parts, count) < 0 || tls_flush(self) < 0) {
        return tls_fail(self, "Fatal error on SSL protocol");
    }
    return flow_note_growth(transport);
}
