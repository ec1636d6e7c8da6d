#include "io/tls/buffers.h"

bool
byte_queue_reserve(ByteQueue *queue, size_t extra)
{
    if (queue->capacity - queue->end >= extra) {
        return true;
    }
    size_t size = byte_queue_size(queue);
    size_t capacity = Py_MAX(size + extra, 2 * size);
    char *memory = PyMem_RawMalloc(capacity);
    if (memory == NULL) {
        return false;
    }
    if (size > 0) {
        memcpy(memory, queue->memory + queue->start, size);
    }
    PyMem_RawFree(queue->memory);
    *queue = (ByteQueue){memory, 0, size, capacity};
    return true;
}

bool
byte_queue_append(ByteQueue *queue, const char *data, size_t size)
{
    if (size == 0) {
        return true;
    }
    if (!byte_queue_reserve(queue, size)) {
        return false;
    }
    memcpy(queue->memory + queue->end, data, size);
    queue->end += size;
    return true;
}

void
byte_queue_free(ByteQueue *queue)
{
    PyMem_RawFree(queue->memory);
    *queue = (ByteQueue){0};
}

size_t
tls_buffers_take_input(TlsBuffers *buffers, char *target, size_t size)
{
    ByteQueue *held = &buffers->held_input;
    size_t from_held = Py_MIN(size, byte_queue_size(held));
    if (from_held > 0) {
        memcpy(target, held->memory + held->start, from_held);
        held->start += from_held;
        if (held->start == held->end) {
            byte_queue_free(held);
        }
    }
    size_t from_lent = Py_MIN(size - from_held, buffers->lent_size);
    if (from_lent > 0) {
        memcpy(target + from_held, buffers->lent_input, from_lent);
        buffers->lent_input += from_lent;
        buffers->lent_size -= from_lent;
    }
    return from_held + from_lent;
}

bool
tls_buffers_keep_input(TlsBuffers *buffers)
{
    size_t size = buffers->lent_size;
    buffers->lent_size = 0;
    return byte_queue_append(&buffers->held_input, buffers->lent_input, size);
}
