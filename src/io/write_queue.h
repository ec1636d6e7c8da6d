/* Bytes that wait to be sent. */
#pragma once

#include "cpython/state.h"

typedef struct {
    const char *data;
    size_t size;
    PyObject *owner; /* the bytes object that holds `data`; NULL if the memory may change */
} Part;

/* Each part here owns its `owner`, which is exactly bytes: releasing it runs no Python code. */
typedef struct {
    Part *parts;
    uint32_t head, end, capacity;
    size_t size;
} WriteQueue;

/* Queue all the parts but their first `skip` bytes, copying those that may change.
 * Returns -1 if memory ran out midway; the stream can then only be aborted. */
int write_queue_append(WriteQueue *queue, const Part *parts, size_t count, size_t skip);

/* Forget the first `size` bytes. An empty queue holds no memory. */
void write_queue_consume(WriteQueue *queue, size_t size);

static inline void
write_queue_clear(WriteQueue *queue)
{
    write_queue_consume(queue, queue->size);
}

/* The parts that wait, until the queue next changes. */
static inline const Part *
write_queue_parts(const WriteQueue *queue)
{
    return queue->parts + queue->head;
}

static inline size_t
write_queue_count(const WriteQueue *queue)
{
    return queue->end - queue->head;
}

static inline size_t
parts_size(const Part *parts, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        size += parts[i].size;
    }
    return size;
}
