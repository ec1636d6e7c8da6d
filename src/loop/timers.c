#include "loop/timers.h"

#include <math.h>

/* Four children make the heap shallow, and every move writes to a handle that is rarely cached. */
enum { CHILDREN = 4, FIRST_CAPACITY = 32, KEPT_CAPACITY = 16384 };

static inline bool
is_before(const Timer *left, const Timer *right)
{
    return left->deadline < right->deadline ||
           (left->deadline == right->deadline && left->sequence < right->sequence);
}

static inline void
place(Timers *timers, size_t index, Timer timer)
{
    timers->heap[index] = timer;
    timer.handle->heap_position = index + 1;
}

static size_t
sift_up(Timers *timers, size_t hole, const Timer *timer)
{
    while (hole > 0) {
        size_t parent = (hole - 1) / CHILDREN;
        if (!is_before(timer, &timers->heap[parent])) {
            break;
        }
        place(timers, hole, timers->heap[parent]);
        hole = parent;
    }
    return hole;
}

static size_t
sift_down(Timers *timers, size_t hole, const Timer *timer)
{
    for (size_t first; (first = (hole * CHILDREN) + 1) < timers->length;) {
        size_t end = Py_MIN(first + CHILDREN, timers->length);
        size_t earliest = first;
        for (size_t child = first + 1; child < end; child++) {
            if (is_before(&timers->heap[child], &timers->heap[earliest])) {
                earliest = child;
            }
        }
        if (!is_before(&timers->heap[earliest], timer)) {
            break;
        }
        place(timers, hole, timers->heap[earliest]);
        hole = earliest;
    }
    return hole;
}

static bool
resize(Timers *timers, size_t capacity)
{
    Timer *heap = PyMem_Realloc(timers->heap, capacity * sizeof(Timer));
    if (heap == NULL) {
        return false;
    }
    timers->heap = heap;
    timers->capacity = capacity;
    return true;
}

bool
timers_add(Timers *timers, Handle *handle)
{
    if (timers->length == timers->capacity &&
        !resize(timers, Py_MAX(FIRST_CAPACITY, timers->capacity * 2))) {
        return false;
    }
    /* NaN has no place in an order. asyncio finds it due. */
    double deadline = isnan(handle->when) ? -INFINITY : handle->when;
    Timer timer = {deadline, timers->next_sequence++, (Handle *)Py_NewRef(handle)};
    place(timers, sift_up(timers, timers->length++, &timer), timer);
    return true;
}

void
timers_remove(Timers *timers, Handle *handle)
{
    size_t hole = handle->heap_position - 1;
    handle->heap_position = 0;
    Timer last = timers->heap[--timers->length];
    if (hole < timers->length) {
        size_t risen = sift_up(timers, hole, &last);
        place(timers, risen == hole ? sift_down(timers, hole, &last) : risen, last);
    }
    if (unlikely(timers->capacity > KEPT_CAPACITY) && timers->length < timers->capacity / 4) {
        resize(timers, timers->capacity / 2); /* Failing to shrink does no harm. */
    }
}
