#include "loop/ready.h"

enum { FIRST_CAPACITY = 64, KEPT_CAPACITY = 16384 };

int
entry_traverse(const Entry *entry, visitproc visit, void *arg)
{
    Py_VISIT(entry->target);
    Py_VISIT(entry->arg);
    Py_VISIT(entry->context);
    return 0;
}

bool
ready_grow(ReadyQueue *queue)
{
    assert(queue->length <= queue->capacity && (queue->capacity & (queue->capacity - 1)) == 0);
    size_t capacity = queue->capacity == 0 ? FIRST_CAPACITY : queue->capacity * 2;
    Entry *entries = PyMem_Realloc(queue->entries, capacity * sizeof(Entry));
    if (entries == NULL) {
        return queue->length < queue->capacity;
    }
    /* The ring's tail, if it has wrapped, is before its head. */
    memcpy(entries + queue->capacity, entries, queue->head * sizeof(Entry));
    queue->entries = entries;
    queue->capacity = capacity;
    return true;
}

void
ready_trim(ReadyQueue *queue)
{
    if (queue->length == 0 && queue->capacity > KEPT_CAPACITY) {
        Entry *entries = PyMem_Realloc(queue->entries, FIRST_CAPACITY * sizeof(Entry));
        if (entries != NULL) {
            *queue = (ReadyQueue){entries, FIRST_CAPACITY, 0, 0};
        }
    }
}

void
ready_free(ReadyQueue *queue)
{
    Entry entry;
    while (ready_pop(queue, &entry)) {
        entry_release(&entry);
    }
    PyMem_Free(queue->entries);
}

int
ready_traverse(const ReadyQueue *queue, visitproc visit, void *arg)
{
    for (size_t i = 0; i < queue->length; i++) {
        int status = entry_traverse(ready_at(queue, i), visit, arg);
        if (status != 0) {
            return status;
        }
    }
    return 0;
}
