#include "io/write_queue.h"

static int
make_room(WriteQueue *queue)
{
    uint32_t length = queue->end - queue->head;
    if (queue->head > length) {
        memcpy(queue->parts, queue->parts + queue->head, length * sizeof(Part));
        queue->head = 0;
        queue->end = length;
        return 0;
    }
    size_t capacity = Py_MAX(4, (size_t)queue->capacity * 2);
    Part *parts =
        capacity > UINT32_MAX ? NULL : PyMem_Realloc(queue->parts, capacity * sizeof(Part));
    if (parts == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    queue->parts = parts;
    queue->capacity = (uint32_t)capacity;
    return 0;
}

static int
append(WriteQueue *queue, Part part)
{
    if (queue->end == queue->capacity && make_room(queue) < 0) {
        return -1;
    }
    if (part.owner != NULL) {
        Py_INCREF(part.owner);
    } else {
        part.owner = PyBytes_FromStringAndSize(part.data, (Py_ssize_t)part.size);
        if (part.owner == NULL) {
            return -1;
        }
        part.data = PyBytes_AS_STRING(part.owner);
    }
    queue->parts[queue->end++] = part;
    queue->size += part.size;
    return 0;
}

int
write_queue_append(WriteQueue *queue, const Part *parts, size_t count, size_t skip)
{
    for (size_t i = 0; i < count; i++) {
        size_t skipped = Py_MIN(skip, parts[i].size);
        skip -= skipped;
        Part rest = {parts[i].data + skipped, parts[i].size - skipped, parts[i].owner};
        if (rest.size > 0 && append(queue, rest) < 0) {
            return -1;
        }
    }
    return 0;
}

void
write_queue_consume(WriteQueue *queue, size_t size)
{
    assert(size <= queue->size);
    queue->size -= size;
    while (size > 0) {
        Part *first = &queue->parts[queue->head];
        size_t taken = Py_MIN(size, first->size);
        size -= taken;
        first->data += taken;
        first->size -= taken;
        if (first->size == 0) {
            Py_DECREF(first->owner);
            queue->head++;
        }
    }
    if (queue->size == 0) {
        PyMem_Free(queue->parts);
        *queue = (WriteQueue){0};
    }
}
