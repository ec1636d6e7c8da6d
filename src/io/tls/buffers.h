/* The encrypted bytes on either side of a TLS session. No Python, and no need for the GIL:
 * OpenSSL calls in here from ssl's methods, which release it. False means that memory ran out. */
#pragma once

#include "cpython/state.h"

typedef struct {
    char *memory;
    size_t start, end, capacity;
} ByteQueue;

typedef struct {
    ByteQueue held_input;
    const char *lent_input; /* follows the held input; in the caller's memory */
    size_t lent_size;
    ByteQueue output;
    bool output_failed; /* OpenSSL could not add to it */
} TlsBuffers;

static inline size_t
byte_queue_size(const ByteQueue *queue)
{
    return queue->end - queue->start;
}

bool byte_queue_reserve(ByteQueue *queue, size_t extra);
bool byte_queue_append(ByteQueue *queue, const char *data, size_t size);
void byte_queue_free(ByteQueue *queue);

static inline size_t
tls_buffers_input_size(const TlsBuffers *buffers)
{
    return byte_queue_size(&buffers->held_input) + buffers->lent_size;
}

/* Move up to `size` bytes of input to `target`, and return how many. */
size_t tls_buffers_take_input(TlsBuffers *buffers, char *target, size_t size);

/* Copy what is left of the lent input, before its memory goes away. */
bool tls_buffers_keep_input(TlsBuffers *buffers);
